"""A cause is told only where the code bears it out, on every target and with current compilers too."""

import pytest

import optstat

from planted import ALIAS, BUFFER, MIX, PRESSURE, SUM, SWITCH
from support import compiler_named, need, sh, write


def sentences(source, base, head, file="k.c", name="f"):
    return optstat.explain(
        *optstat.replay(write(file, source), {"a": base, "b": head}, "runs"), name
    ).sentences


def told_of(runs, name):
    """All the causes of a function, and not only the three that open its explanation."""
    (account,) = optstat.explain(*runs, name).internal.accounts
    return "\n".join(cause.sentence for cause in account.causes)


REJOINING = """void left(int), right(int);
void f(int *a, int n, int flag) {
  for (int i = 0; i < n; i++) {
    if (flag) left(a[i]); else a[i] = a[i] * 5 + i;
    right(i);
  }
}"""
HEAVY = PRESSURE.replace("v12 = p[12];", "v12 = p[12];\nvoid g(void); CALL;")
# One function for each cause, and the flags that give all of them to the head.
EVERY_CAUSE = {
    "inlined": (MIX.replace("static", "static INLINE"), "`mix` is no longer inlined"),
    "guarded": (BUFFER, "now has a stack protector"),
    "switched": (SWITCH, "no longer goes through a jump table"),
    "pressed": (HEAVY, "spills more"),
}


@pytest.mark.parametrize(
    "compiler",
    [
        "clang --target=riscv64-linux-gnu",
        "current clang --target=riscv32-none-elf",
        "clang --target=thumbv7m-none-eabi",
        "aarch64-linux-gnu-gcc",
    ],
)
def test_other_targets_get_the_causes_that_x86_does(compiler):
    name, _, target = compiler.partition(" --")
    cc = f"{compiler_named(name)} {target and f'--{target}'} -O2"
    source = "\n".join(text.replace(" f(", f" {name}(") for name, (text, _) in EVERY_CAUSE.items())
    base, head = optstat.replay(
        write("k.c", source),
        {
            "a": f"{cc} -DINLINE= -DCALL= -fno-stack-protector",
            "b": f"{cc} -DINLINE='__attribute__((noinline))' -DCALL='g()' -fstack-protector -fno-jump-tables",
        },
        "runs",
    )
    for function, (_, words) in EVERY_CAUSE.items():
        assert words in told_of((base, head), function)


@pytest.mark.parametrize(
    ("compiler", "base", "head", "source", "words"),
    [
        (
            "gcc",
            "-O2",
            "-O2 -funswitch-loops",
            REJOINING,
            "loop at line 3 is now unswitched",
        ),
        ("gcc", "-O2", "-O2 -funroll-loops", SUM, "loop at line 3 is now unrolled"),
        (
            "gcc",
            "-O3 -fno-tree-vectorize",
            "-O3",
            ALIAS,
            "now vectorised (loop vectorized using 16 byte vectors)",
        ),
        ("clang", "-O2", "-O2 -fno-unroll-loops", SUM, "loop at line 3 is no longer unrolled"),
        (
            "clang",
            "-O1",
            "-O2 -fno-unroll-loops",
            ALIAS,
            "now vectorised (vectorized loop (vectorization width: 4",
        ),
        ("clang", "-O2", "-O2 -m32", PRESSURE, "It spills more"),
    ],
    ids=range(6),
)
def test_the_remarks_of_current_compilers_are_read(compiler, base, head, source, words):
    cc = compiler_named(f"current {compiler}")
    runs = optstat.replay(write("k.c", source), {"a": f"{cc} {base}", "b": f"{cc} {head}"}, "runs")
    assert words in told_of(runs, "f")


def test_another_releases_wording_of_a_remark_is_no_difference():
    told = sentences(REJOINING, "gcc -O3", f"{compiler_named('current gcc')} -O3 -fno-omit-frame-pointer")
    assert "unswitched" not in " ".join(told)


TWO_COPIES = """static inline __attribute__((always_inline)) void add(int *a, const int *b, long n, long step) {
  for (long i = 1; i < n; i++) a[i] += b[i - step];
}
void f(int *restrict a, int *restrict b, int *restrict c, long n) {
  add(a, b, n, 0);
  add(c, SECOND, n, 1);
}"""


@pytest.mark.parametrize("compiler", ["gcc -O3", "clang -O2 -fno-unroll-loops"])
def test_a_remark_counts_for_each_inlined_copy_of_its_loop(compiler):
    need(compiler.split()[0])
    first = sentences(TWO_COPIES, f"{compiler} -DSECOND=c", f"{compiler} -DSECOND=b")[0]
    assert "The loop at line 2 is now vectorised" in first and "instances" not in first


NEST = """void f(char *restrict to, const char *from, const long *sizes, int n) {
  for (int k = 0; k < n; k++) {
    for (long i = 0; i < sizes[k]; i++)
      to[i] = from[i];
    to += sizes[k];
  }
}"""


def test_a_loop_that_became_memcpy_is_no_failure_to_vectorise():
    need("clang")
    told = sentences(NEST, "clang -O2 -fno-builtin", "clang -O2")
    assert told[0].startswith("It now calls `memcpy` in place of the loop at line 3: -")
    assert "vectorised" not in " ".join(told)


PAIRS = """struct pair { long a, b; };
void step(struct pair *);
void f(struct pair *p, struct pair *q, int n) {
  for (int i = 0; i < n; i++) { COPY; step(p); }
}"""


@pytest.mark.parametrize("debug", ["-g", ""])
def test_vector_moves_alone_are_no_vectorisation(debug):
    write("k.c", PAIRS)
    for side, copy in (("a", "p->a = q->a + 1"), ("b", "*p = *q; step(q); p[1] = q[1]")):
        sh(f"gcc -O2 {debug} -fno-tree-vectorize '-DCOPY={copy}' -c k.c -o {side}.o")
    assert "movdqu" in sh("objdump -d b.o")
    (account,) = optstat.explain(optstat.read("a.o"), optstat.read("b.o"), "f").internal.accounts
    assert "vectorisation" not in [cause.kind for cause in account.causes]


MERGED = """static int heavy(int x) { int s = x; for (int i = 0; i < x; i++) s = s * 31 + (s >> 3) / (i + 1); return s; }
int keep(int x) { return heavy(x) + 1; }
int f(int which, int x) {
  int r; if (which == 1)
    r = heavy(x + 5);
  else if (which == 7)
    r = heavy(x * x);
  else r = heavy(x ^ which);
  return r + 9;
}"""


def test_calls_that_were_merged_are_all_inlined():
    need("clang")
    threshold = "clang -O2 -fno-unroll-loops -mllvm -inline-threshold"
    first = sentences(MERGED, f"{threshold}=0", f"{threshold}=900")[0]
    assert sh("objdump -d --disassemble=f runs/a/objects/k.c.o").count("<heavy>") < 3
    assert first.startswith("`heavy` is now inlined 3 times, at lines 5, 7, 8: +")


VIRTUAL = """struct Shape { virtual int area(int n) { return n * n / 7 + n % 5; } };
int f(Shape *shape, int n) {
  return shape->area(n) + 1;
}"""


def test_a_guess_at_a_virtual_call_is_named():
    first = sentences(VIRTUAL, "g++ -O2 -fno-devirtualize", "g++ -O2", "k.cpp", "_Z1fP5Shapei")[0]
    assert first.startswith("The call through a pointer at line 3 probably now tests for `Shape::area`")


def test_another_overload_is_named():
    source = "struct S { long a[9]; }; void g();\nvoid f(S *s) { delete s; g(); }"
    first = sentences(source, "g++ -O2 -fno-sized-deallocation", "g++ -O2", "k.cpp", "_Z1fP1S")[0]
    sized, plain = "`operator delete(void*, unsigned long)`", "`operator delete(void*)`"
    assert first == f"It now calls {sized} in place of {plain}: +5 bytes."  # The size is one `mov esi, 72`.


def test_spills_are_told_with_their_reloads():
    need("clang")
    first = sentences(PRESSURE, "clang -O2", "clang -O2 -m32")[0]
    listing = sh("clang -O2 -m32 -S k.c -o -")
    assert (
        f"(spills went 0 → {listing.count('byte Spill')}, reloads went 0 → {listing.count('byte Reload')})"
        in first
    )


LOOKUP = """struct box { long a, b, c, d, e; char kind; };
static inline long *field(struct box *box) {
  switch (box->kind) {
    case 1: return &box->b;
    case 2: return &box->e;
    case 3: return &box->a;
    case 4: return &box->d;
    case 6: return &box->c;
    default: __builtin_unreachable();
  }
}
long f(struct box *box) {
  if (box->a == 7) return 0;
  return *field(box);
}"""


def test_a_switch_is_not_given_the_line_of_the_test_before_it():
    need("clang")
    runs = optstat.replay(write("k.c", LOOKUP), {"a": "clang -O2", "b": "clang -O2 -fno-jump-tables"}, "runs")
    assert "The switch at line 3 no longer goes through a jump table" in told_of(runs, "f")


TWINS = """template <class T> static inline T blend(T a, T b) {
  for (int i = 0; i < 5; i++) a = (a * 31 + (b >> i)) ^ (a >> 3) ^ (b * b - i);
  return a + b * 17 + (T(-1) < 0 ? 0 : a >> 5);
}
template __attribute__((noinline)) APART blend(APART, APART);
long wide(long a, long b) { return blend(a, b) + 1; }
long wider(unsigned long a, unsigned long b) { return blend(a, b) + 2; }"""


def test_two_instances_that_were_taken_for_one_are_told_apart():
    write("k.cpp", TWINS)
    for side, kept in (("a", "long"), ("b", "unsigned long")):
        sh(f"g++ -O2 -g '-DAPART={kept}' -c k.cpp -o {side}.o")
    explanation = optstat.explain(optstat.read("a.o"), optstat.read("b.o"), "blend")
    told = " ".join(explanation.sentences)
    assert explanation.paired_by == "guess"
    assert "is gone, inlined into `wide(" in told and "was inlined into `wider(" in told


def test_two_calls_on_one_line_are_not_counted_as_one_inlining():
    source = MIX.replace("mix(a);", "mix(a) * mix(a + b);")
    first = sentences(source, "gcc -O2 -fno-inline", "gcc -O2")[0]
    assert first.startswith("`mix` is now inlined at lines 3, 4: +")


def test_an_iteration_outside_its_loop_is_peeling():
    body = "imul %esi, %eax; xor %edx, %eax; rol $5, %eax"
    for side, before in (("a", ""), ("b", f".loc 1 4\n{body}")):
        loop = f"1:\n.loc 1 4\n{body}\n.loc 1 3\ndec %edi; jnz 1b"
        text = f'.file 1 "k.c"\n.type f, @function\nf:\n.loc 1 2\nxor %eax, %eax\n{before}\n{loop}\nret\n.size f, .-f\n'
        sh(f"gcc -g -c {write(f'{side}.s', text)} -o {side}.o")
    first = optstat.explain(optstat.read("a.o"), optstat.read("b.o"), "f").sentences[0]
    assert first.startswith("The loop at line 3 probably has more of an iteration peeled off")
    assert first.endswith("went 0 → 3): +8 bytes.")  # 3 + 2 + 3 bytes


def test_without_remarks_a_loop_that_is_gone_was_probably_unrolled():
    need("clang")
    write(
        "k.c",
        "unsigned f(unsigned x) {\n  for (int i = 0; i < 8; i++)\n    x = x * x ^ x >> 3;\n  return x;\n}",
    )
    sh("clang -g -O2 -fno-unroll-loops -c k.c -o a.o && clang -g -O2 -c k.c -o b.o")
    first = optstat.explain(optstat.read("a.o"), optstat.read("b.o"), "f").sentences[0]
    assert first.startswith("The loop at line 2 is probably now unrolled") and "without a loop" in first


SMALL_COPIES = """void *memcpy(void *, const void *, unsigned long);
void f(char *to, const char *from, long n) {
  for (long i = 0; i < n; i++)
    memcpy(to + 24 * i, from + 8 * i, 8);
}"""


def test_calls_in_an_unrolled_loop_are_one_cause_and_the_likeliest_for_time():
    systems = {"a": "gcc -O2", "b": "gcc -O2 -fno-builtin -funroll-loops"}
    (account,) = optstat.explain(
        *optstat.replay(write("k.c", SMALL_COPIES), systems, "runs"), "f"
    ).internal.accounts
    assert account.head.function.calls["memcpy"] > 1
    assert [cause.kind for cause in account.causes].count("library call") == 1
    assert account.ranked(for_speed=True)[0].kind == "library call"


def test_a_retpoline_is_no_devirtualisation():
    source = "int f(int (*p)(int), int x) {\n  return p(x) + 1;\n}"
    first = sentences(source, "gcc -O2", "gcc -O2 -mindirect-branch=thunk -fcf-protection=none")[0]
    assert first.startswith("The call through a pointer at line 2 now goes through a retpoline: +")
