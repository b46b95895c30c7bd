"""Linked Mach-O and PE files, and what is particular to their objects, against LLVM's tools."""

import random
import re
import shutil
import struct
from contextlib import chdir, suppress
from pathlib import Path

import pytest

import optstat
from optstat.code.containers.loader_tables import pe_tables
from optstat.code.module import read_module
from optstat.code.tools import ToolError, llvm_tool

from support import Diff, build, cli, functions, has, lacking, need, sh, write

FIRST = """
#ifdef _WIN32
#define IMPORTED __declspec(dllimport)
#define EXPORTED __declspec(dllexport)
#else
#define IMPORTED
#define EXPORTED
#endif
#define KEPT __attribute__((noinline))
IMPORTED int left(int), right(int);
int up(int), down(int), near(int), far(int);
extern int elsewhere[];
int counts[100] = {1}, zeros[5000], _fltused;
static const char *const words[] = {"one", "two", "three"};
EXPORTED int leaf(int x) { return x < 3 ? x + 1 : x * 5; }
EXPORTED int through_slot(int x) { return IMPORT(x) + 1; }
EXPORTED int through_stub(int x) { return STUB(x) + 1; }
EXPORTED int direct(int x) { return CALLEE(x) + 1; }
EXPORTED const char *text(void) { return TEXT; }
EXPORTED double scaled(double x) { return x * FACTOR; }
EXPORTED int reads(int i) { return ARRAY[i]; }
EXPORTED const char *word(int i) { return words[i]; }
EXPORTED int last_leaf(int x) { return x ^ 77; }
static KEPT int helper(int x) { return x * x * x + 7; }
EXPORTED int uses_helper(int x) { return helper(x) + helper(x + 1); }
EXPORTED int pick(int x) { switch (x) { case 0: return up(1); case 1: return down(2) + 1; case 2: return up(7) * 2;
  case 3: return down(4) - 3; case 4: return 99; case 5: return down(9) - 4; } return 0; }
"""
SECOND = """
int elsewhere[3000] = {2};
static __attribute__((noinline)) int helper(int x) { return x * 11 - 2; }
int near(int x) { return helper(x) + helper(x + 3); }
int far(int x) { return x - 4; }
const char *other_text(void) { return "moves the strings of the other file"; }
"""
USUAL = "-DIMPORT=left -DSTUB=up -DCALLEE=near -DTEXT='\"abc\"' -DFACTOR=1.3 -DARRAY=counts"
OTHER = "-DIMPORT=right -DSTUB=down -DCALLEE=far -DTEXT='\"abd\"' -DFACTOR=1.7 -DARRAY=elsewhere"
CHANGED = {"through_slot", "through_stub", "direct", "text", "scaled", "reads"}
MACHO = ["x86_64-apple-macos11", "arm64-apple-macos11"]
PE = ["x86_64-pc-windows-msvc", "aarch64-pc-windows-msvc", "i686-pc-windows-msvc"]
MACHINES = {"x86_64": "x64", "aarch64": "arm64", "i686": "x86"}


def tool(name):
    try:
        return llvm_tool(name)
    except ToolError:
        lacking(name)


def link(target, output, objects, flags=""):
    """Link a library. A DLL gets COFF symbols and a PDB unless `flags` says otherwise."""
    cpu = target.partition("-")[0]
    if target in MACHO:
        options = f"-arch {cpu} -platform_version macos 11.0 11.0 -dylib -undefined dynamic_lookup"
        sh(f"{tool('ld64.lld')} {options} -install_name lib {flags} {objects} -o {output}")
    else:
        options = f"/dll /noentry /machine:{MACHINES[cpu]} /opt:ref,noicf {flags or '/debug:symtab'}"
        sh(f"lld-link {options} {objects} imports.lib /out:{output}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Return a function that gives the folder of a target's objects and libraries, which are made once."""
    root = tmp_path_factory.mktemp("native")

    def folder_of(target):
        folder = root / target
        if not folder.exists():
            folder.mkdir()
            with chdir(folder):
                compiler = f"clang -O2 -target {target} {'-g -gcodeview' if target in PE else '-g'}"
                build("a.c", FIRST, f"{compiler} {USUAL}"), build("b.c", SECOND, compiler)
                sh(f"{compiler} {OTHER} -c a.c -o other.o")
                if target in PE:
                    write("imports.def", "LIBRARY imports.dll\nEXPORTS\nleft\nright\nup\ndown\n")
                    machine = MACHINES[target.partition("-")[0]]
                    sh(f"lld-link /def:imports.def /machine:{machine} /out:imports.lib")
                    link(target, "with_pdb.dll", "a.o b.o", "/debug")
                    link(target, "stripped.dll", "a.o b.o", "/debug:none")
                link(target, "usual.dll", "a.o b.o")
                link(target, "moved.dll", "b.o a.o")
                link(target, "other.dll", "other.o b.o")
        return folder

    return folder_of


def table(path, name):
    return optstat.read(path).table(name).to_dicts()


def by_name(path, name):
    return {row["name"]: row for row in table(path, name)}


def counts_of(path):
    return sorted((row["name"], row["inst_count"]) for row in table(path, "function"))


def assembly_of_pick(folder):
    return sh(f"clang -O2 -target {folder.name} {USUAL} -S {folder}/a.c -o -").partition("\npick:")[2]


def objdump_counts(path, target):
    """The instructions under each of llvm-objdump's labels, without no-ops and the filler after the last."""
    # Only its mode for Mach-O tells a jump table from code.
    listing = sh(f"llvm-objdump -d --no-show-raw-insn {'--macho' * (target in MACHO)} {path}")
    parts = re.split(r"(?m)^(?:\w+ <)?([\w.]+)>?:\n", listing)
    has_underscore = target in MACHO or target.startswith("i686")
    counts = []
    for name, part in zip(parts[1::2], parts[2::2], strict=True):
        mnemonics = [
            word
            for word, rest in re.findall(r"(?m)^ *\w+:\s+([a-z]\S*)(.*)", part)
            if not word.startswith("nop") and "KIND_" not in rest and rest.strip() != "%al, (%rax)"
        ]
        while mnemonics and mnemonics[-1] in ("int3", "udf"):
            mnemonics.pop()
        counts.append((name.removeprefix("_") if has_underscore else name, len(mnemonics)))
    return sorted(counts)


@pytest.mark.parametrize("target", MACHO + PE)
def test_instruction_counts_are_those_of_llvm_objdump(built, target):
    path = built(target) / "usual.dll"
    # On 64-bit x86 Windows, llvm-objdump takes the jump table of `pick` for instructions.
    misread = {"pick"} if target == PE[0] else set()
    ours, theirs = counts_of(path), objdump_counts(path, target)
    assert [pair for pair in ours if pair[0] not in misread] == [
        pair for pair in theirs if pair[0] not in misread
    ]
    assert not misread or ("pick", len(re.findall(r"(?m)^\t[a-z]", assembly_of_pick(built(target))))) in ours
    assert [name for name, _ in counts_of(path)].count("helper") == 2


@pytest.mark.parametrize("target", MACHO + PE)
def test_sections_add_up_and_have_the_sizes_of_llvm_objdump(built, target):
    for path in (built(target) / "a.o", built(target) / "usual.dll"):
        rows, (module,) = table(path, "section"), table(path, "module")
        assert sum(row["file_bytes"] for row in rows) == module["file_bytes"] == path.stat().st_size
        assert sum(row["loaded_bytes"] for row in rows) == module["loaded_bytes"]
        listed = re.findall(r"(?m)^ +\d+ (\S+) +(\w+) \w+ (?!BSS)", sh(f"llvm-objdump -h {path}"))
        for name in {name for name, _ in listed}:
            ours = sum(row["file_bytes"] for row in rows if row["name"].rpartition(",")[2] == name)
            assert ours == sum(int(size, 16) for each, size in listed if each == name), name
        assert 20_000 - 512 <= module["bss_bytes"] < 20_100  # A PE file rounds what it stores up to 512.
        assert {row["kind"] for row in rows if re.search("pdata|unwind", row["name"])} <= {"unwind"}
        assert {row["kind"] for row in rows if "debug" in row["name"]} <= {"debug"}
        if path.suffix == ".o":  # All but the gaps for alignment has a name.
            assert by_name(path, "section").get("[padding]", {"file_bytes": 0})["file_bytes"] < 64
        has(by_name(path, "variable")["counts"], variable_bytes=400, size_from="estimated")


@pytest.mark.parametrize("target", MACHO + PE)
def test_a_hash_stays_when_code_moves_and_changes_with_a_callee_or_constant(built, target):
    usual, moved, other = (
        {(row["name"], row["code_hash"]) for row in table(built(target) / f"{name}.dll", "function")}
        for name in ("usual", "moved", "other")
    )
    assert usual == moved and all(digest for _, digest in usual)
    assert {name for name, _ in usual ^ other} == CHANGED


@pytest.mark.parametrize("target", [MACHO[1], PE[0]])
def test_explain_names_the_import_that_is_called(built, target):
    result = cli("explain", built(target) / "usual.dll", built(target) / "other.dll", "through_slot")
    assert re.search(r"- .*left.*\n.*\+ .*right", result.out), result


@pytest.mark.parametrize("target", PE)
def test_a_pdb_gives_the_functions_that_coff_symbols_give(built, target):
    path = built(target) / "with_pdb.dll"
    assert counts_of(path) == counts_of(built(target) / "usual.dll")
    assert {row["module"] for row in table(path, "function") if row["name"] == "helper"} == {"a.o", "b.o"}
    has(by_name(path, "variable")["counts"], variable_bytes=400)


def test_a_pdb_that_does_not_fit_costs_the_names_only(built):
    folder = built(PE[0])
    shutil.copy(folder / "with_pdb.dll", "with_pdb.dll")
    content = (folder / "with_pdb.pdb").read_bytes()
    guid = Path("with_pdb.dll").read_bytes().partition(b"RSDS")[2][:16]
    for pdb, why in ((content.replace(guid, bytes(16)), "another build"), (content[:9000], "truncated")):
        Path("with_pdb.pdb").write_bytes(pdb)
        result = cli("show", "with_pdb.dll")
        assert result.status == 0 and why in result.err and "with_pdb.pdb" in result.err
        assert "helper" not in functions("with_pdb.dll") and "leaf" in functions("with_pdb.dll")


@pytest.mark.parametrize("target", PE)
def test_an_export_does_not_reach_over_its_nameless_neighbours(built, target):
    full, stripped = (counts_of(built(target) / name) for name in ("usual.dll", "stripped.dll"))
    named = {pair for pair in stripped if not pair[0].startswith("<nameless")}
    assert named == {pair for pair in full if pair[0] not in ("helper", "near", "far", "other_text")}
    assert sorted(count for _, count in stripped) == sorted(count for _, count in full)


def test_function_starts_bound_the_functions_of_a_stripped_macho_file(built):
    path = built(MACHO[1]) / "usual.dll"
    sh(f"llvm-strip -x {path} -o stripped")
    assert sorted(count for _, count in counts_of("stripped")) == sorted(
        count for _, count in counts_of(path)
    )
    assert sum(row["linkage"] == "nameless" for row in table("stripped", "function")) == 2


# This is laid out as Microsoft's tools do it, which no compiler here does.
LIKE_MICROSOFT = """
.text
.fill 5, 1, 0xcc
.irp name, switcher, chained, near, far, caller
jump_to_\\name: .byte 0xe9; .long \\name - . - 4
.endr
.fill {gap}, 1, 0xcc
.globl switcher, chained, near, far, caller
switcher: leaq __ImageBase(%rip), %rdx
  movzbl indexes@IMGREL(%rdx,%rcx), %eax
  movl cases@IMGREL(%rdx,%rax,4), %ecx
  addq %rdx, %rcx
  jmp *%rcx
one: movl numbers@IMGREL(%rdx,%rax,4), %eax
  ret
two: xorl %eax, %eax
  ret
.p2align 2
cases: .long one@IMGREL, two@IMGREL
indexes: .byte 0, 1, 1, 0, 1
.p2align 4, 0xcc
near: ret
far: ret
caller: call jump_to_{callee}
  ret
chained: push %rbx
  testl %ecx, %ecx
part: jne cold
  pop %rbx
  ret
chained_end: .fill 3, 1, 0xcc
cold: pop %rbx
  ret
cold_end:
.data
.fill {gap}
numbers: .long 1, 2
.section .xdata, "dr"
.p2align 2
info: .byte 1, 1, 1, 0, 1, 0x30, 0, 0
more: .byte 0x21, 0, 0, 0
  .long chained@IMGREL, part@IMGREL, info@IMGREL
.section .pdata, "dr"
.p2align 2
.long chained@IMGREL, part@IMGREL, info@IMGREL, part@IMGREL, chained_end@IMGREL, more@IMGREL
.long cold@IMGREL, cold_end@IMGREL, more@IMGREL
"""


def test_jump_tables_chained_entries_and_incremental_jumps():
    exports = "/export:switcher /export:chained /export:near /export:far /export:caller"
    for name, gap, callee in (("usual", 18, "near"), ("moved", 82, "near"), ("other", 18, "far")):
        build("a.s", LIKE_MICROSOFT.format(gap=gap, callee=callee), f"clang -target {PE[0]}")
        sh(f"lld-link /dll /noentry {exports} a.o /out:{name}.dll")
    usual, moved, other = (functions(f"{name}.dll") for name in ("usual", "moved", "other"))
    assert set(usual) == {"switcher", "chained", "near", "far", "caller"}
    has(usual["switcher"], inst_count=9)
    has(usual["chained"], code_bytes=9, cold_bytes=2, inst_count=7, size_from="unwind")
    for changed, expected in ((moved, set()), (other, {"caller"})):
        assert {name for name in usual if usual[name]["code_hash"] != changed[name]["code_hash"]} == expected


def test_certificates_and_appended_bytes_have_rows(built):
    content = bytearray((built(PE[0]) / "usual.dll").read_bytes())
    optional_header = struct.unpack_from("<I", content, 60)[0] + 24
    struct.pack_into("<II", content, optional_header + 112 + 4 * 8, len(content) + 1000, 64)
    Path("signed.dll").write_bytes(content + bytes(1064))
    rows = by_name("signed.dll", "section")
    has(rows["[overlay]"], file_bytes=1000, loaded_bytes=0), has(rows["[certificates]"], file_bytes=64)


def test_each_slice_of_a_universal_file_is_a_module(built):
    lipo = tool("llvm-lipo")
    for name in ("usual", "other"):
        Path(name).mkdir()
        sh(
            f"{lipo} -create {' '.join(str(built(t) / f'{name}.dll') for t in MACHO)} -output {name}/lib.dylib"
        )
    path = Path("usual/lib.dylib")
    sizes = {row["module"]: row["file_bytes"] for row in table(path, "module")}
    assert sizes.pop("[archive]") > 0
    assert "\nSize\n" in cli("show", path, "--top", "0").out  # It is one file.
    assert sizes == {t.partition("-")[0]: (built(t) / "usual.dll").stat().st_size for t in MACHO}
    assert sum(row["file_bytes"] for row in table(path, "section")) == path.stat().st_size
    assert counts_of(path) == sorted(pair for t in MACHO for pair in counts_of(built(t) / "usual.dll"))
    assert Diff("usual", "other").summary("code_bytes")["compared"] == len(counts_of(path))
    assert "now calls `right`" in cli("explain", "usual", "other", "lib.dylib(arm64):through_slot").out
    static = cli("explain", "usual", "other", "lib.dylib(arm64)(a.c):helper")
    assert (static.status, static.err) == (0, ""), static


def test_the_copies_in_a_universal_archive_count_once_for_each_architecture():
    for target in MACHO:
        for name in ("a.cpp", "b.cpp"):
            source = f"inline int shared(int x) {{ return x; }} int {name[0]}() {{ return shared(1); }}"
            build(name, source, f"clang -target {target}")
        sh(f"llvm-ar rc --format=darwin {target}.a a.o b.o")
    sh(f"{tool('llvm-lipo')} -create {MACHO[0]}.a {MACHO[1]}.a -output both.a")
    modules = [row["module"] for row in table("both.a", "function") if "shared" in row["name"]]
    assert sorted(modules) == ["arm64(a.o)", "x86_64(a.o)"]
    assert sum(row["file_bytes"] for row in table("both.a", "section")) == Path("both.a").stat().st_size


def test_a_32_bit_macho_file_has_sizes_only():
    path = build("a.s", ".globl _f, _g\n_f: incl %eax\nret\n_g: ret\n", "clang -target i386-apple-macos")
    assert {name: row["code_bytes"] for name, row in functions(path).items()} == {"f": 2, "g": 1}
    assert sum(row["file_bytes"] for row in table(path, "section")) == path.stat().st_size
    assert "no decoder for Mach-O i386" in cli("show", path).err


def test_a_java_class_and_text_that_starts_with_mz_are_no_binaries(built):
    Path("in").mkdir(), shutil.copy(built(PE[0]) / "usual.dll", "in")
    Path("in/Main.class").write_bytes(b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(100))
    write("in/notes", "MZ are the initials of the designer of the format. " * 3)
    assert [row["module"] for row in table("in", "module")] == ["usual.dll"]


@pytest.mark.parametrize("target", [MACHO[1], PE[0]])
def test_a_cut_file_is_refused_and_a_damaged_one_is_no_crash(built, target, capfd):
    content = (built(target) / ("stripped.dll" if target in PE else "usual.dll")).read_bytes()
    for size in (30, 200, 700, len(content) // 2, len(content) - 1):
        Path("cut.dll").write_bytes(content[:size])
        cli("show", "cut.dll").refuses("cut.dll", "truncated")
    chance = random.Random(1)
    for _ in range(30):
        damaged = bytearray(content)
        at = 4 * chance.randrange(1, 300)
        damaged[at : at + 4] = chance.choice(
            [b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4), chance.randbytes(4)]
        )
        with suppress(optstat.OptstatError):
            module = read_module("damaged", memoryview(damaged))
            assert module.status == "skipped" or sum(module.sections["file_bytes"]) == len(content)
    assert capfd.readouterr().err == ""


def test_a_file_that_ends_the_process_of_lief_does_not_cost_the_next_one(built):
    path = built(MACHO[0]) / "usual.dll"
    with pytest.raises(optstat.OptstatError, match="tables for the loader"):
        pe_tables(memoryview(path.read_bytes()), 8)
    assert "leaf" in by_name(path, "function")


def test_build_traces_the_functions_of_a_dll_through_its_pdb():
    write("project/a.c", "int g(int); __declspec(dllexport) int f(int x) { return g(x) * FACTOR; }")
    write("project/b.c", "int g(int x) { return x + 1; }")
    compiler = f"clang -target {PE[0]} -O1 -g -gcodeview"
    command = "$CC -c a.c b.c && lld-link /dll /noentry /debug a.o b.o /out:app.dll"
    systems = ("--with", f"a={compiler} -DFACTOR=1", "--with", f"b={compiler} -DFACTOR=1001")
    diff = Diff("project", "--command", command, *systems, "-o", "runs", command="build")
    assert diff.verdicts("code_bytes") == {"a.c f": "regressed"}
    assert functions("runs/b")["g"]["module"] == "b.c"


@pytest.mark.parametrize("target", ["x86_64-w64-mingw32", "i686-pc-windows-msvc"])
def test_a_weak_external_names_its_function_whatever_its_neighbours(target):
    source = "__attribute__((weak)) int w(int x) { return x + 1; } int first(int x) { return w(x); }"
    old = functions(build("old.c", source, f"clang -O2 -target {target}"))
    new = functions(build("new.c", "int added(void) { return 0; }" + source, f"clang -O2 -target {target}"))
    assert set(old) == {"w", "first"} and not old["w"].get("aliases")
    assert all(old[name]["code_hash"] == new[name]["code_hash"] for name in old)


def test_section_numbers_of_a_coff_object_are_not_signed():
    """The last of 33,000 sections holds the only function."""
    sections = struct.pack("<8s32x", b".empty") * 32_999
    code_start = 20 + len(sections) + 40
    sections += struct.pack("<8s8xII12xI", b".text", 1, code_start, 0x60000020)
    header = struct.pack("<HH4xII4x", 0x8664, 33_000, code_start + 1, 1)
    symbol = struct.pack("<8sIHHBBI", b"f", 0, 33_000, 0x20, 2, 0, 4)
    Path("a.obj").write_bytes(header + sections + b"\xc3" + symbol)
    has(functions("a.obj")["f"], inst_count=1)


SWITCHES = """
int up(int), down(int);
#define PICK(name, a, b) int name(int x) { switch (x) { case 0: case a: return up(1) + 2; \\
  case 1: case b: return down(2) * 3; case 2: return up(5) ^ 9; case 3: return down(7) - x; \\
  case 4: return up(down(1)); case 5: return up(4) + 8; case 6: return down(9) << 2; } return 0; }
PICK(before, 7, 8) PICK(swapped, A, B) PICK(after, 8, 7)
"""


def changed_hashes(old, new):
    old, new = functions(old), functions(new)
    return {name for name in old if old[name]["code_hash"] != new[name]["code_hash"]}


@pytest.mark.parametrize("target", ["arm64-apple-macos11", *PE])
def test_the_cases_of_a_jump_table_are_hashed_and_its_place_is_not(built, target):
    # With a PDB, a function on x86-64 ends before its table.
    folder, compiler = built(target), f"clang -O2 -target {target} {'-g -gcodeview' * (target in PE)}"
    kept = "/export:before /export:swapped /export:after /debug" if target in PE else ""
    if target in PE:
        shutil.copy(folder / "imports.lib", ".")
    link(target, "old.dll", build("old.c", SWITCHES, f"{compiler} -DA=7 -DB=8"), kept)
    new = build("new.c", SWITCHES, f"{compiler} -DA=8 -DB=7")
    link(target, "new.dll", f"{folder}/b.o {new}", kept + " /export:other_text" * bool(kept))
    assert changed_hashes("old.dll", "new.dll") == {"swapped"}


@pytest.mark.parametrize("target", ["x86_64-apple-macos11", "aarch64-pc-windows-msvc"])
def test_explain_shows_the_instruction_whose_string_changed(built, target):
    out = cli("explain", built(target) / "usual.dll", built(target) / "other.dll", "text").out
    assert len(set(re.findall(r"(?m)^ *[-+] .*(constant_\w+)", out))) == 2


def test_the_weak_functions_of_a_file_from_gnu_ld():
    need("x86_64-w64-mingw32-gcc")
    compiler = "x86_64-w64-mingw32-gcc -O2"
    source = """
    #define WEAK __attribute__((weak))
    int plain(int x) { return x; }
    WEAK int lost(int x) { return x * x * x; }
    WEAK int triple(int x) { return x * 3; }
    WEAK int fivefold(int x) { return x * 5; }
    int caller(int x) { return CALLEE(x) + 1; }
    """
    strong = build("strong.c", "int lost(int x) { return x; }", compiler)
    for callee in ("triple", "fivefold"):
        weak = build("weak.c", source, f"{compiler} -DCALLEE={callee}")
        sh(f"x86_64-w64-mingw32-ld -e caller {strong} {weak} -o {callee}.exe")
    rows = functions("triple.exe")
    has(rows["triple"], code_bytes=4, inst_count=2)  # lea and ret
    has(rows["lost"], code_bytes=3, inst_count=2)  # mov and ret
    assert sum(name.startswith("<nameless") for name in rows) == 1
    assert changed_hashes("triple.exe", "fivefold.exe") == {"caller"}


def test_a_constant_without_a_label_is_no_part_of_the_table_before_it():
    need("x86_64-w64-mingw32-gcc")
    source = """
    int entry(int i) { static const int t[] = {3, 1, 4, 1, LAST}; return t[i]; }
    double scaled(double x) { return x * 1.3; }
    """
    compiler = "x86_64-w64-mingw32-gcc -O2"
    old = build("old.c", source, f"{compiler} -DLAST=5")
    moved = build("moved.c", "double added(double x) { return x * 9.7; }" + source, f"{compiler} -DLAST=5")
    assert changed_hashes(old, moved) == set()
    assert changed_hashes(old, build("other.c", source, f"{compiler} -DLAST=6")) == {"entry"}


@pytest.mark.parametrize("target", PE[1:])
def test_the_handlers_of_exceptions_keep_their_hashes_in_an_object(target):
    source = "int may(int); int f(int x) { try { return may(x); } catch (int e) { return e + 1; } }"
    # The space pushes the code past the 4,096 bytes that an AArch64 offset can reach.
    added = 'asm(".space 5000"); int may(int); int g() { try { return may(1); } catch (long) { return 2; } }'
    compiler = f"clang -O2 -target {target}"
    old, moved = build("old.cpp", source, compiler), build("moved.cpp", added + source, compiler)
    assert len(functions(old)) > 1
    assert changed_hashes(old, moved) == set()


def test_an_arm64ec_object_is_aarch64_code():
    plain = build("f.c", "int f(int x) { return x * 3; }", "clang -O2 -target aarch64-pc-windows-msvc")
    Path("ec.obj").write_bytes(struct.pack("<H", 0xA641) + Path(plain).read_bytes()[2:])
    has(functions("ec.obj")["f"], inst_count=2)
