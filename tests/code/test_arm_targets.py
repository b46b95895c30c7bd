"""32-bit Arm: what the addresses in firmware mean for the hash."""

import pytest

from support import build, functions, need, sh

GCC = "arm-none-eabi-gcc"
LINK = "arm-none-eabi-ld -e 0 -Ttext=0x8000000 -Tdata=0x20000000"


def differing(old, new):
    before, after = functions(old), functions(new)
    return {name for name in before.keys() & after if before[name]["code_hash"] != after[name]["code_hash"]}


def assembled(name, source):
    return build(f"{name}.s", f".syntax unified\n.thumb\n{source}\n", f"{GCC} -mcpu=cortex-m4")


def function(name, code):
    head = f".text\n.balign 4\n.globl {name}\n.type {name}, %function\n{name}:\n"
    return f"{head}{code}\nbx lr\n.ltorg\n.size {name}, .-{name}\n"


def variable(section, name, value=0):
    return (
        f".section {section}\n.globl {name}\n.type {name}, %object\n{name}: .word {value}\n.size {name}, 4\n"
    )


def linked(name, *objects):
    need("arm-none-eabi-ld")
    sh(f"{LINK} --no-warn-mismatch {' '.join(map(str, objects))} -o {name}")
    return name


def filler():
    data = variable(".data", "d") + variable(".bss", "z") + variable(".rodata", "c", 7)
    return assembled("filler", data + function("filler", ".fill 20, 2, 0x3001"))


def test_a_jump_table_outside_its_function_is_hashed_by_its_cases():
    def version(name, first, second):
        cases = "".join(f"case {n}: return g({n}) * {n + 3};" for n in range(6))
        source = f"""__attribute__((noipa)) int g(int x) {{ return x; }}
            int f(int x) {{ switch (x) {{ case {first}: {cases[: cases.index("case 1")]} case {second}:
            {cases[cases.index("case 1") :]} }} return 0; }}"""
        return build(f"{name}.c", source, f"{GCC} -mcpu=cortex-m0 -O2")

    own = version("a", 6, 7)
    base = linked("base", own)
    assert differing(base, linked("moved", filler(), own)) == set()
    assert differing(base, linked("swapped", version("b", 7, 6))) == {"f"}


def test_the_first_variables_of_ram_are_told_from_the_bounds_that_start_up_code_takes():
    own = assembled(
        "own",
        variable(".data", "set")
        + variable(".bss", "zeroed")
        + function("reads", "ldr r0, =set; ldr r1, =zeroed; ldr r0, [r0]; ldr r1, [r1]")
        + function("passes", "ldr r0, =set; ldr r1, =zeroed; bl reads")
        + function("copies", "ldr r0, =__data_start; ldr r1, =_edata; 1: stm r0!, {r2}; cmp r0, r1; blo 1b")
        + function("clears", "ldr r0, =__bss_start; ldr r1, =_end; bl reads")
        # The low bytes of this pointer are text in only one of the two files.
        + ".section .rodata\n.balign 4\n.Lpointers: .word late\n"
        + function("initialises", "ldr r0, =.Lpointers")
        + ".org 0x60\n"
        + function("late", ""),
    )
    assert differing(linked("base", own), linked("moved", filler(), own)) == set()


def test_the_strings_of_go_have_no_end_to_hash_up_to():
    def version(name, following):
        strings = f'.section .rodata\n"go:string.*":\n.Lown: .ascii "own"\n.asciz "{following}"\n'
        return linked(name, assembled(name, strings + function("f", "ldr r0, =.Lown")))

    assert differing(version("a", "one"), version("b", "another")) == set()


TABLES = """
int use(const void *, int);
static const int first[16] = {1, 2, 3};
static const short shorts[4] = {5, 6, VALUE};
static const struct { int a, b, c; } records[3] = {{1, VALUE}, {3}};
static const char bytes[9] = {9, 8, VALUE};
static const int same[4] = {4, 3, 2};
int indexes_first(int i) { return first[i]; }
int loops_over_first(int sum) { for (int i = 0; i < 16; i++) sum += use(0, first[i]); return sum; }
int indexes(int i) { return shorts[i]; }
int multiplies(int i) { return records[i].b; }
int passes(int i) { return use(bytes, i) + 1; }
int indexes_same(int i) { return same[i]; }
"""


@pytest.mark.parametrize("flags", ["-mcpu=cortex-m4 -Os", "-mcpu=cortex-m0 -O2", "-march=armv7-a -O2 -fPIE"])
def test_a_table_behind_a_section_anchor_is_hashed(flags):
    old, new = (build(f"{value}.c", f"#define VALUE {value}\n{TABLES}", f"{GCC} {flags}") for value in (7, 8))
    use = assembled("use", function("use", ""))
    users = {"indexes", "multiplies", "passes"}
    assert differing(old, new) == users
    base = linked("base", old, use)
    assert differing(base, linked("edited", new, use)) == users
    assert differing(base, linked("moved", filler(), use, old)) == set()


@pytest.mark.parametrize(
    ("processor", "unknown"),
    [
        # mrs and msr of a key, an unknown system register, Neon's vld1, and a coprocessor's like aesmc
        ("cortex-m33", [0xF3EF8020, 0xF3808820, 0xF3EF80DF, 0xF920070F, 0xFEF063A6]),
        ("cortex-a9", [0xE840F04D, 0xFDB0C322]),  # a strex like ttt, and a coprocessor's like aese
    ],
)
def test_more_encodings_that_capstone_would_misread_are_undecoded(processor, unknown):
    known = "mrs r0, msplim; msr psp_ns, r0" if processor == "cortex-m33" else "mrs r0, apsr; msr cpsr_c, r0"
    code = function("f", "".join(f".inst.w {word:#x}\n" for word in unknown) + known)
    row = functions(build("a.s", f".syntax unified\n.thumb\n{code}", f"{GCC} -mcpu={processor}"))["f"]
    assert (row["undecoded_bytes"], row["inst_count"]) == (4 * len(unknown), 3)
