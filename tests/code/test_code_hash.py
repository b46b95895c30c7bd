"""Moving a function keeps its hash; another callee or constant changes it."""

from pathlib import Path

import pytest

import optstat

from support import ROOT, Diff, build, functions, has, lacking, sh, write

DEMO = ROOT / "src/optstat/measure/demo_corpus"
EXTRAS = """
#include <stdio.h>
#include <stdlib.h>
static const char *const words[] = {"and", "break", "do", "else", "end"};
int totals[40];
__thread int depth;
void list(void) { for (int i = 1; i <= 5; i++) puts(words[i - 1]); }
void fill(int (*next)(void)) { for (int *p = totals; p < totals + 40; p++) *p = next(); }
const char *word(int i) { return words[i]; }
int act(int x) { switch (x) { case 0: return rand(); case 1: return puts("one"); case 2: abort();
  case 3: return depth++; case 4: list(); return 4; case 5: return getchar() * 3; } return -1; }
int main(void) { fill(rand); return act(totals[3]); }
"""
OTHERS = """
const char *const names[] = {"x", "y", "z"};
int counts[8];
__thread long level;
long bump(int i) { return counts[i]++ + ++level + *names[i]; }
"""


@pytest.mark.parametrize(
    ("compiler", "linking"),
    [
        ("gcc -O2", ""),
        ("gcc -O0", "-fuse-ld=gold"),
        ("gcc -O2 -fPIC", "-shared"),
        ("gcc -O3 -fno-pie", "-no-pie"),
        ("gcc -O2 -fcf-protection -fno-plt", ""),
        ("clang -O2", "-fuse-ld=lld"),
        ("clang -O2 -fno-pie", "-no-pie -fuse-ld=lld"),
        ("aarch64-linux-gnu-gcc -O2 -D__thread=", ""),
        ("clang --target=aarch64-linux-gnu -O2 -D__thread=", "-fuse-ld=lld"),
    ],
)
def test_linking_in_another_order_changes_no_hash(compiler, linking):
    sh(f"{compiler} -c {DEMO}/*.c {write('extras.c', EXTRAS)} {write('others.c', OTHERS)}")
    objects = sorted(map(str, Path().glob("*.o")))
    sh(f"{compiler} {linking} {' '.join(objects)} -o forward")
    sh(f"{compiler} {linking} {' '.join(reversed(objects))} -o backward")
    assert Path("forward").read_bytes() != Path("backward").read_bytes()
    forward, backward = (
        {name: row["code_hash"] for name, row in functions(f).items()} for f in ("forward", "backward")
    )
    assert None not in forward.values()
    assert forward == backward


def test_sqlite_linked_in_reverse_has_the_same_hashes():
    archive = Path(sh("gcc -print-file-name=libsqlite3.a").strip())
    if not archive.is_file():
        lacking("libsqlite3.a")
    sh(f"ar x {archive}")
    sh("gcc -shared -Wl,-Bsymbolic $(ls *.o) -o forward.so")
    sh("gcc -shared -Wl,-Bsymbolic $(ls -r *.o) -o backward.so")
    summary = Diff("forward.so", "backward.so").summary("code_bytes")
    assert summary["unchanged"] > 2000
    has(summary, improved=0, regressed=0, only_base=0, same_value_other_code=0)


VARIANTS = """
int left(int), right(int), puts(const char *);
extern int first, second;
#define LOCAL static __attribute__((noinline, used))
LOCAL int up(int x) { return left(x) + 1; }
LOCAL int down(int x) { return right(x) - 1; }
static const int table[] = {3, 1, 4, 1, 5, 9, 2, PICK(6, 7)};
int imported(int x) { return PICK(left, right)(x) + 1; }
int local(int x) { return PICK(up, down)(x) + 1; }
double scale(double x) { return x * PICK(2.123456789, 3.123456789); }
int greet(void) { return puts(PICK("hello", "howdy")) + 1; }
int variable(void) { return PICK(first, second); }
int lookup(int i) { return table[i]; }
int immediate(int x) { return x + PICK(1000, 1001); }
int untouched(int x) { return left(x) * 3 + puts("same"); }
"""
CHANGED = {"imported", "local", "scale", "greet", "variable", "lookup", "immediate"}
OBJECT_COMPILERS = [
    "gcc -O2",
    "gcc -O2 -fno-pie",
    "clang -O2",
    "clang -O2 -target i386-linux-gnu",
    "aarch64-linux-gnu-gcc -O2",
    *(
        f"clang -O2 -target {cpu}-{system}"
        for cpu in ("x86_64", "aarch64")
        for system in ("apple-macos", "pc-windows-msvc")
    ),
]


def changed_between(base, head):
    old, new = functions(base), functions(head)
    return {name for name in old if old[name]["code_hash"] != new[name]["code_hash"]}


@pytest.mark.parametrize("compiler", OBJECT_COMPILERS)
def test_another_callee_or_constant_changes_the_hash_in_an_object(compiler):
    base, head = (build(f"{pick}.c", f"#define PICK(a, b) {pick}\n{VARIANTS}", compiler) for pick in "ab")
    assert changed_between(base, head) == CHANGED


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2",
        "gcc -O2 -fPIC -shared",
        "gcc -O2 -fno-pie -no-pie",
        "clang -O2 -fuse-ld=lld",
        "aarch64-linux-gnu-gcc -O2",
    ],
)
def test_another_callee_or_constant_changes_the_hash_in_a_linked_file(compiler):
    write(
        "rest.c",
        "int first = 1, second = 2; int left(int x) { return x; } int right(int x) { return -x; } int main() {}",
    )
    for pick in "ab":
        sh(f"{compiler} {write('v.c', f'#define PICK(a, b) {pick}' + VARIANTS)} rest.c -o {pick}")
    assert changed_between("a", "b") == CHANGED


@pytest.mark.parametrize("compiler", OBJECT_COMPILERS)
def test_code_and_constants_added_before_a_function_do_not_change_its_hash(compiler):
    switch = "int act(int x) { switch (x) { case 0: return left(1); case 1: return right(2) + 1;"
    switch += ' case 2: return up(7) * 2; case 3: return puts("three"); case 4: return 99; } return 0; }'
    extra = 'int puts(const char *); double early(double x) { puts("an earlier string"); return x * 7.77; }\n'
    source = f"#define PICK(a, b) a\n{VARIANTS}{switch}"
    assert changed_between(build("a.c", source, compiler), build("b.c", extra + source, compiler)) == set()


def test_same_size_other_code_is_counted():
    base, head = (build(f"{pick}.c", f"#define PICK(a, b) {pick}\n{VARIANTS}") for pick in "ab")
    has(
        Diff(base, head).summary("code_bytes"),
        improved=0,
        regressed=0,
        same_value_other_code=len(CHANGED),
        geomean_changed=1,
    )
    assert optstat.read(base).meta["hash_scheme"] == "elf-object-1"
