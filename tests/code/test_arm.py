"""32-bit Arm: counts against llvm-objdump, hashes against the linker, and what `explain` shows."""

import re
from collections import Counter

import pytest

from support import build, cli, functions, has, need, sh, write

M4 = "clang --target=thumbv7em-none-eabihf -mcpu=cortex-m4"
M0 = "clang --target=thumbv6m-none-eabi"
A32 = "clang --target=armv7a-linux-gnueabihf"
GCC = "arm-none-eabi-gcc"

PROGRAM = """
int FIRST(int), other(int), print(const char *, ...);
extern int counter;
static int hidden[8] = {1};
static const int primes[] = {2, 3, 5, 7, 11, PRIME};
int pick(int x, int y) {
  switch (x) {
  case 0: return y + 1; case 1: return other(y) + 2; case 2: return y * 7; case 3: return hidden[y]++;
  case 4: return y >> 3; case 5: return other(y + 3) * y; case 6: return y ^ 77; case 7: return counter;
  }
  return 0;
}
unsigned key(void) { return KEY; }
int call(int x) { return CALLEE(x) + 1; }
int greet(int x) { return print(TEXT, x) + 1; }
int prime(int x) { return primes[x]; }
void *pointer(void) { return CALLEE; }
int clamp(int x, int y) { return x > y ? x - y : other(y); }
int jump(int x) {
  static void *const to[] = {&&a, &&b, &&c};
  goto *to[x];
  a: return other(1) + 1; b: return other(x) * 3; c: return counter;
}
"""
LIBRARY = """
int counter = 3, first[SIZE] = {1};
int FIRST(int x) { return first[x] BULK; }
int other(int x) { return x * x; }
int print(const char *text, ...) { return text[counter]; }
"""
DEFAULTS = {"KEY": "0x45670123", "CALLEE": "FIRST", "TEXT": '"hello"', "PRIME": "13"}
OTHERS = {"KEY": "0x45670124", "CALLEE": "other", "TEXT": '"hullo"', "PRIME": "17"}
USERS_OF_OTHERS = {"key", "call", "pointer", "greet", "prime"}
OWN = {*USERS_OF_OTHERS, "pick", "clamp", "jump"}


def program(name, compiler, values=DEFAULTS):
    defines = "".join(f"#define {macro} {value}\n" for macro, value in values.items())
    return build(f"{name}.c", defines + PROGRAM, compiler)


def assembled(source, compiler=M4):
    return build("a.s", f".syntax unified\n{source}\n", compiler)


def function(name, code, mode="thumb"):
    return f".{mode}\n.balign 4\n.globl {name}\n.type {name}, %function\n{name}:\n{code}\n.size {name}, .-{name}\n"


def listed(path):
    """Return the instructions and the bytes of data that llvm-objdump shows for each function."""
    counts, data, name = Counter(), Counter(), None
    for line in sh(f"llvm-objdump -dz {path}").splitlines():
        if heading := re.fullmatch(r"\w+ <([^$].*)>:", line):
            name = heading[1]
        elif row := re.fullmatch(r" +\w+:\s([0-9a-f ]+)\t(.*)", line):
            if row[2].startswith("."):
                data[name] += len(row[1].replace(" ", "")) // 2
            elif not re.match(r"nop|mov\tr8, r8", row[2]):
                counts[name] += 1
    return counts, data


def changed(old, new, names=OWN):
    before, after = functions(old), functions(new)
    return {name for name in names if before[name]["code_hash"] != after[name]["code_hash"]}


@pytest.mark.parametrize(
    "compiler",
    [f"{M4} -Os", f"{M0} -O2", f"{A32} -O2 -fPIC", f"{GCC} -mcpu=cortex-m0 -Os", f"{GCC} -march=armv7-a -O2"],
)
def test_counts_equal_those_of_objdump_with_and_without_mapping_symbols(compiler):
    path = program("a", f"{compiler} -ffunction-sections")
    counts, data = listed(path)
    assert sum(data.values()) > 0
    sh(f"llvm-objcopy --wildcard --strip-symbol='$*' {path} bare.o")
    assert "$" not in sh("readelf -sW bare.o")
    marked, bare = functions(path), functions("bare.o")
    assert marked.keys() == OWN
    for name, row in marked.items():
        has(row, inst_count=counts[name], pool_bytes=data[name], undecoded_bytes=0, unknown_ops=0)
        has(bare[name], inst_count=counts[name], undecoded_bytes=0)


def test_both_modes_in_one_function_and_a_constant_before_its_load():
    mixed = function("mixed", "bx pc\nnop\n.arm\nadd r0, r0, #1\nbx lr")
    backwards = function("backwards", "b 2f\nnop\n1: .word 0x20012002\n2: ldr.w r0, 1b\nbx lr")
    path = assembled(mixed + backwards + function("wide", "mov r0, r0\nbx lr", "arm"), A32)
    has(functions(path)["mixed"], inst_count=3, padding_bytes=2, undecoded_bytes=0)
    sh(f"llvm-objcopy --wildcard --strip-symbol='$*' {path} bare.o")
    bare = functions("bare.o")
    has(bare["backwards"], inst_count=3, pool_bytes=4)
    has(bare["wide"], inst_count=1, padding_bytes=4)


def test_categories_and_traits():
    code = """
        push {r7, lr}; mov r7, sp; ldr r0, [r7, #8]; str r0, [sp]; movs r1, #1; movw r2, #9; mrs r3, basepri
        cpsid i; sadd16 r0, r0, r1; vadd.f32 s0, s0, s1; cmp r0, r1; ite eq; addeq r0, r1; blne f; nop.w
        cbz r0, 1f; bx r3; 1: pop {r7, pc}
    """
    buffer = "movs r0, #0; add r7, sp, #8; ldr r7, [r1]; ldr r0, [r7]; bx lr"
    found = functions(assembled(function("f", code) + function("buffer", buffer)))
    has(found["f"], inst_count=17, padding_bytes=4, ops_literal=2, ops_arithmetic=5, ops_memory=3)
    has(found["f"], ops_control_flow=5, ops_builtin=1, ops_other=1)
    has(found["f"], vector_ops=1, call_ops=1, branch_ops=2, stack_ops=4)
    has(found["buffer"], stack_ops=0)


def test_what_capstone_would_misread_is_undecoded_and_decoding_goes_on():
    newer = [
        "dls lr, r0",
        "1: csel r0, r1, r2, eq",
        "cset r0, ne",
        "lsll r0, r1, #3",
        "asrl r0, r1, r2",
        "vldrw.u32 q0, [r0]",
        "vadd.i32 q0, q0, q1",
        "vaddv.u32 r0, q0",
        "clrm {r0, r1}",
        "le lr, 1b",
    ]
    code = "".join(f"{line}\nadds r0, #1\n" for line in newer) + "orrs.w r0, r1, r2\nbx lr"
    path = assembled(function("f", code), "clang --target=thumbv8.1m.main-none-eabihf -mcpu=cortex-m55")
    has(functions(path)["f"], undecoded_bytes=4 * len(newer), inst_count=len(newer) + 2, ops_memory=0)
    assert "40 bytes" in cli("show", path).err


@pytest.mark.parametrize(
    "compiler", [f"{M4} -O2", f"{A32} -O2 -fPIC", f"{GCC} -mcpu=cortex-m3 -Os -fdata-sections"]
)
def test_the_hash_of_an_object_follows_callees_and_constants(compiler):
    assert changed(program("a", compiler), program("b", compiler, OTHERS)) == USERS_OF_OTHERS


def test_a_relocated_instruction_keeps_its_register_and_loses_its_addend():
    def hash_of(register, before):
        code = f"movw {register}, :lower16:.Lv; movt r0, :upper16:.Lv; ldr r1, =.Lv; b.n far; .ltorg"
        data = f".data\n.space {before}\nv: .Lv: .word 0\n.size v, 4\n.text\n"
        return functions(assembled(data + function("f", code)))["f"]["code_hash"]

    assert hash_of("r0", 4) == hash_of("r0", 400) != hash_of("r2", 4)


def test_position_independent_code_names_the_variable_and_not_its_neighbour():
    def hash_of(first):
        data = f".data\n{first}: .space 8\n.size {first}, 8\nv: .Lv: .word 0\n.size v, 4\nw{first}: .space 99\n.text\n"
        code = (
            "ldr r0, 2f\n1: add r0, pc\n" + "adds r1, #1\n" * 9 + "bx lr\n.balign 4\n2: .word .Lv - (1b + 4)"
        )
        return functions(assembled(data + function("f", code)))["f"]["code_hash"]

    assert hash_of("one") == hash_of("two")


def firmware_script(origin, library_at=""):
    return f"""SECTIONS {{
      . = {origin}; .vectors : {{ . += 0x100; }}
      .text : {{ *(EXCLUDE_FILE(far*) .text*) *(.rodata*) }} .ARM.exidx : {{ *(.ARM.exidx*) }}
      .far {library_at} : {{ far*(.text*) }} . = 0x20000000; .data : {{ *(.data*) }} }}"""


def library(name, compiler, size):
    bulk = "".join(f' + print("", {n})' for n in range(size // 10))
    return build(
        f"{name}.c",
        f"int print(const char *, ...);\n#define SIZE {size}\n#define BULK {bulk}\n{LIBRARY}",
        compiler,
    )


@pytest.mark.parametrize(
    ("compiler", "linker", "origin"),
    [
        (f"{M4} -O2", "ld.lld", 0x8000000),
        (f"{M0} -O2", "ld.lld", 0),
        (f"{GCC} -mcpu=cortex-m4 -Os -fdata-sections", "arm-none-eabi-ld", 0),
        (f"{A32} -O2 -fPIC", "ld.lld -shared", None),
        (f"{GCC} -march=armv7-a -mthumb -O2 -fPIC -fdata-sections", "arm-none-eabi-ld -shared", None),
    ],
)
def test_the_hash_in_a_linked_file_ignores_moves_and_follows_callees_and_constants(compiler, linker, origin):
    need(linker.split()[0])
    if origin is not None:
        linker += f" -e pick -T {write('memory.ld', firmware_script(origin))}"
    own, small, large = program("a", compiler), library("small", compiler, 1), library("large", compiler, 90)
    sh(f"{linker} {own} {small} -o base")
    sh(f"{linker} {large} {own} -o moved")
    sh(f"{linker} {program('b', compiler, OTHERS)} {small} -o edited")
    assert changed("base", "moved") == set()
    assert changed("base", "edited") == USERS_OF_OTHERS


@pytest.mark.parametrize("linker", ["ld.lld", "arm-none-eabi-ld"])
def test_a_call_through_a_veneer_is_a_call_of_the_function(linker):
    objects = f"{program('a', f'{M4} -O2')} {library('far', f'{M4} -O2', 1)}"
    for name, place in (("near", ""), ("distant", "0x10000000")):
        sh(f"{linker} -e pick -T {write('memory.ld', firmware_script(0x8000000, place))} {objects} -o {name}")
    assert any(re.search("veneer|Thunk", name) for name in functions("distant"))
    assert changed("near", "distant") == set()


def test_a_number_inside_the_heap_is_a_constant():
    write("memory.ld", "SECTIONS { .text 0x8000000 : { *(.text) } .heap 0x20000000 (NOLOAD) : { *(.heap) } }")
    for number in ("0x20001234", "0x20001238"):
        heap = '.section .heap, "aw", %nobits\n.space 0x4000\n.text\n'
        sh(
            f"ld.lld -e f -T memory.ld {assembled(heap + function('f', f'ldr r0, ={number}; bx lr; .ltorg'))} -o {number}"
        )
    assert changed("0x20001234", "0x20001238", {"f"}) == {"f"}


def test_explain_shows_callees_pool_contents_and_conditions():
    def version(name, constant, callee, extra=""):
        code = f"push {{r4, lr}}; ldr r0, ={constant}; ldr r1, =counter; {extra}; cmp r0, r1; it eq; addeq r0, #1"
        write(
            f"{name}.s",
            ".syntax unified\n" + function("f", f"{code}; bl {callee}; pop {{r4, pc}}; .balign 4; .ltorg"),
        )
        sh(f"{M4} -c {name}.s -o {name}.o")
        return f"{name}.o"

    out = cli(
        "explain", version("a", 0x45670123, "one"), version("b", 0x45670124, "two", "ldr r2, =more"), "f"
    ).out
    lines = [" ".join(line.split()) for line in out.partition("\nCode\n")[2].splitlines()]
    assert [line for line in lines if line.startswith(("-", "+"))] == [
        "- ldr r0, =0x45670123",
        "+ ldr r0, =0x45670124",
        "+ ldr r2, =more",
        "- bl one",
        "+ bl two",
    ]
    assert {"ldr r1, =counter", "addeq r0, #1"} <= set(lines)
    assert "literal pool changed by +4 bytes" in out


def test_explain_finds_a_jump_table():
    old, new = program("a", f"{M4} -Os"), program("b", f"{M4} -Os -fno-jump-tables")
    assert "no longer goes through a jump table" in cli("explain", old, new, "pick").out
