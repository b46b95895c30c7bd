"""The `code_hash` of LLVM IR ignores names, numbering and debug information, and sees all else."""

from pathlib import Path

import pytest

from support import cli, functions, need, sh, write

MODULE = """
%struct.P.1 = type { i32, i64 }
%0 = type { i8 }
@.str.3 = private unnamed_addr constant [3 x i8] c"hi\\00"
@labels = internal constant [1 x ptr] [ptr blockaddress(@f, %done)]
@counter = global i32 0
@5 = internal global i32 7

define i32 @f(ptr %p, i32 %x, i32) #0 {
entry:
  %slot = alloca %0
  %q = getelementptr inbounds %struct.P.1, ptr %p, i64 0, i32 1
  %v = load i32, ptr %q, !range !1, !alias.scope !4
  %s = sub nsw i32 %v, %x
  store i32 %0, ptr @5, !noalias !4
  call void @g(ptr @.str.3, ptr @labels, ptr @counter) #1
  br i1 true, label %entry2, label %done, !llvm.loop !2
entry2:
  br label %done
done:
  ret i32 %s
}
attributes #0 = { nounwind "target-cpu"="x86-64" }
attributes #1 = { cold }
!1 = !{i32 0, i32 9}
!2 = distinct !{!2, !3}
!3 = !{!"llvm.loop.mustprogress"}
!4 = !{!6}
!6 = distinct !{!6, !7, !"g: %out"}
!7 = distinct !{!7, !"g"}
!8 = !{!9}
!9 = distinct !{!9, !7, !"g: %other"}
!20 = !DILocation(line: 1, scope: !21)
!21 = distinct !DISubprogram(name: "f")
!22 = distinct !{!22, !20}
"""


def hash_after(old: str, new: str) -> str:
    """Return the hash of the function in MODULE once each `old` in it is replaced by `new`."""
    assert old in MODULE
    return str(functions(write("m.ll", MODULE.replace(old, new)))["f"]["code_hash"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%v", '%"a value"'),
        ("done", "exit"),
        ("entry:\n", ""),
        ("i32)", "i32 %0)"),
        ("#0", "#7"),
        ("!3", "!33"),
        (".str.3", ".str"),
        ("@5", "@6"),
        ("struct.P.1", "struct.P.22"),
        ("g: %out", "g: argument 0"),
        (") #1", ") cold"),
        ("%x\n", "%x, !dbg !20 ; a comment\n"),
        ("#0 {", "#0 !dbg !21 {"),
        ("!{!2, !3}", "!{!2, !20, !20, !3}"),
        ("br label %done", "br label %done, !llvm.loop !22"),
        ("  ret", "    #dbg_value(i32 %s, !21, !DIExpression(), !20)\n  ret"),
        ("  ret", "  call void @llvm.dbg.value(metadata i32 %s, metadata !21), !dbg !20\n  ret"),
    ],
)
def test_what_does_not_matter_keeps_the_hash(old: str, new: str) -> None:
    assert hash_after(old, new) == hash_after("", "")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("sub nsw", "sub"),
        ("%v, %x", "%x, %v"),
        ("label %entry2, label %done", "label %done, label %entry2"),
        ("@g(", "@h("),
        ("@counter", "@other"),
        ("nounwind", "noinline"),
        ("{ cold }", "{ hot }"),
        ("ptr %p, i32 %x", "ptr nonnull %p, i32 %x"),
        ('c"hi', 'c"ho'),
        ("i32 7", "i32 8"),
        ("{ i32, i64 }", "{ i64, i64 }"),
        ("{ i8 }", "{ i16 }"),
        ("i32 9}", "i32 8}"),
        ("mustprogress", "unroll.disable"),
        ("!noalias !4", "!noalias !8"),
        ("(@f, %done)", "(@f, %entry2)"),
    ],
)
def test_what_matters_changes_the_hash_and_shows_in_the_diff(old: str, new: str) -> None:
    write("base/m.ll", MODULE)
    write("head/m.ll", MODULE.replace(old, new))
    assert "The IR of 1 function differs: f." in cli("diff", "base", "head").out
    lines = cli("explain", "base", "head", "f", "--format", "json").json["functions"][0]["code_diff"]
    removed, added = ([line[1:] for line in lines if line[0] == mark] for mark in "-+")
    assert removed != added
    assert len(removed) == len(added) <= 2


def test_clang_gives_one_hash_with_names_with_debug_information_and_as_bitcode() -> None:
    need("llvm-dis")
    write(
        "a.cpp",
        """struct S { int a; ~S(); }; void g(const char *, S &);
        int f(int *p, int n) { S s{1}; static int calls; while (n--) { g("x", s); calls += p[n]; }
          switch (n) { case 1: return 4; case 7: g("y", s); } return calls; }""",
    )
    hashes = []
    for name, flags in {"a.ll": "-S", "b.ll": "-S -g -fno-discard-value-names", "c.bc": "-c -g"}.items():
        sh(f"clang -O1 -emit-llvm {flags} a.cpp -o {name}")
        hashes.append(functions(Path(name))["_Z1fPii"]["code_hash"])
    assert len(set(hashes)) == 1
    assert "No change." in cli("diff", "a.ll", "b.ll").out


def test_a_diff_does_not_say_no_change_if_only_hashes_differ() -> None:
    for name, code_hash, time in (("a.csv", "11", "1.000"), ("b.csv", "22", "1.001")):
        rows = (f"k,{code_hash}x,{time}{sample}\n" for sample in range(1, 9))
        write(name, "name,code_hash,time_ns\n" + "".join(rows))
    out = cli("diff", "a.csv", "b.csv").out
    assert "No change" not in out
    assert "The code of 1 row differs" in out
