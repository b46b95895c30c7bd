"""What each instruction is for, on every instruction set, in code whose source says what to expect."""

from collections import Counter
from pathlib import Path

import pytest

from optstat.code.decode.instructions import Flow
from optstat.code.decode.isa.riscv_fields import fields_of
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import CodeFile

from spill_comments import SLOT_ROLES, agreement, labelled_object
from support import build, compiler_named, need, sh, write

SOURCE = """
int g(int), many(int, int, int, int, int, int, int, int, int, int, int);
void use(void *);
extern int (*table[])(int);
struct pair { long first, second, third; };

int pressure(volatile int *p) {
  LOADS
  g(0);
  STORES
  return 1;
}
int fields(int x) { struct pair p = {x, x + 1, x + 2}; use(&p); return p.second + p.third; }
int arguments(int x) { return many(x, 1, 2, 3, 4, 5, 6, 7, 8, x, 9) + x; }
int buffer(int x) { char b[64]; use(b); return b[x]; }
int choose(int x, int y) {
  switch (x) {
    CASES
  }
  return 0;
}
int through_table(int i) { return table[i](i); }
int interpret(const unsigned char *code) {
  static void *const labels[] = {&&stop, &&add, &&call};
  int sum = 0;
  add: sum += 3; goto *labels[*code++];
  call: sum = g(sum); goto *labels[*code++];
  stop: return sum;
}
void add(int *restrict a, const int *restrict b) { for (int i = 0; i < 1024; i++) a[i] += b[i]; }
void copy(struct pair *a, const struct pair *b) { a[0] = b[0]; a[1] = b[1]; }
void signs(float *p) { p[0] = __builtin_copysignf(p[1], p[2]) * -p[3]; }
void convert(double *p, unsigned long x) { *p = x; }
int pick(int x, int a, int b) { return x > 3 ? a : b; }
int second(int x, int y) { return y; }
int variadic(int n, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, n);
  while (g(n)) n += __builtin_va_arg(list, int);
  return n;
}
int tail(int x) { return g(x + 1); }
int count(int n) { int s = 0; while (n--) s += g(s); return s; }
"""
SOURCE = (
    SOURCE.replace("LOADS", " ".join(f"int v{n} = p[{n}];" for n in range(24)))
    .replace("STORES", " ".join(f"p[{n}] = v{(n + 5) % 24};" for n in range(24)))
    .replace("CASES", " ".join(f"case {n}: return g(y + {n * n}) * {n + 3};" for n in range(14)))
)
TARGETS = {
    "x86-64": "clang",
    "x86-64 gcc": "gcc",
    "x86-64 current gcc": "current gcc",
    "i386": "clang --target=i686-linux-gnu -msse2",
    "aarch64": "clang --target=aarch64-linux-gnu",
    "aarch64 gcc": "aarch64-linux-gnu-gcc",
    "thumb": "clang --target=thumbv7a-linux-gnueabihf -mfpu=neon",
    "a32": "clang --target=armv7a-linux-gnueabihf -mfpu=neon",
    "riscv32": "clang --target=riscv32-linux-gnu -fno-pic",
    "riscv64": "current clang --target=riscv64-linux-gnu -march=rv64gcv_zba_zicond",
}
HARDENING = "-fstack-protector-strong -fno-omit-frame-pointer"
every_target = pytest.mark.parametrize("target", TARGETS)


def command_of(target):
    name, _, flags = TARGETS[target].partition(" -")
    return f"{compiler_named(name)} -O3 {flags and '-' + flags}"


def code_of(path):
    return CodeFile(memoryview(Path(path).read_bytes()))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Give a function that compiles SOURCE for a target, only once, and returns the object."""
    folder = tmp_path_factory.mktemp("roles")
    source = write(folder / "a.c", SOURCE)

    def object_for(target, flags="-fno-stack-protector -fomit-frame-pointer"):
        path = folder / f"{target}{flags}.o".replace(" ", "")
        return (
            path if path.exists() else labelled_object(f"{command_of(target)} {flags}".split(), source, path)
        )

    return object_for


def having(function, *roles):
    return [instruction for instruction in function.instructions if instruction.role in roles]


@every_target
def test_spills_are_those_that_the_compiler_names(built, target):
    found = agreement(built(target))
    assert (found.only_optstat, found.only_compiler) == ([], [])
    roles = Counter(instruction.role for name, instruction in found.both if name == "pressure")
    assert roles[Role.SPILL] >= 3 and roles[Role.RELOAD] >= 3
    assert not {name for name, _ in found.both} & {"fields", "arguments", "buffer"}


@every_target
def test_only_a_switch_has_a_table_jump(built, target):
    code = code_of(built(target))
    lookup = [each for each in having(code.function("choose"), Role.TABLE_JUMP) if each.flow != Flow.DATA]
    assert [each.flow for each in lookup].count(Flow.INDIRECT_JUMP) == 1 and len(lookup) <= 7
    assert any(each.flow == Flow.INDIRECT_JUMP for each in code.function("interpret").instructions)
    for name in ("through_table", "interpret"):
        assert not having(code.function(name), Role.TABLE_JUMP)


@every_target
def test_vector_work_is_neither_a_copy_nor_scalar_arithmetic(built, target):
    code = code_of(built(target))
    if target != "riscv32":
        assert having(code.function("add"), Role.VECTOR_WORK) and having(
            code.function("add"), Role.VECTOR_MOVE
        )
        assert having(code.function("pick"), Role.SELECT)
    for name in ("copy", "signs", "convert"):
        assert not having(code.function(name), Role.VECTOR_WORK)


@every_target
def test_a_protector_and_a_frame_pointer_are_found_only_where_they_are(built, target):
    plain, hardened = (code_of(path).function("buffer") for path in (built(target), built(target, HARDENING)))
    assert (plain.has_frame_pointer, hardened.has_frame_pointer) == (False, True)
    assert not having(plain, Role.CANARY) and not having(hardened, *SLOT_ROLES)
    canary = having(hardened, Role.CANARY)
    assert [each.callee.strip("_")[:14] for each in canary if each.callee] == ["stack_chk_fail"]
    assert sum(bool(each.stack_register) for each in canary) == 2  # It is stored once and read once.
    # In 32-bit Arm code the epilogue itself is conditional.
    assert sum(each.flow == Flow.BRANCH for each in canary) == (target not in ("thumb", "a32"))
    assert not any(each.callee == "use" for each in canary)


@every_target
def test_calls_branches_copies_and_saves(built, target):
    code = code_of(built(target))
    assert code.function("count").calls.keys() - {"__x86.get_pc_thunk.bx"} == {"g"}
    assert code.function("tail").calls["g"] == 1
    loop = code.function("count").instructions
    addresses = {each.address for each in loop}
    assert any(
        each.flow == Flow.BRANCH and each.target in addresses and each.target < each.address for each in loop
    )
    assert len(having(code.function("count"), Role.SAVE)) >= 2
    assert not having(code.function("second"), Role.SAVE)
    assert len(having(code.function("second"), Role.COPY)) == (target != "i386")


@every_target
def test_spills_of_other_registers_to_other_slots_have_one_shape(built, target):
    reloads = having(code_of(built(target)).function("pressure"), Role.RELOAD)
    assert len({each.text for each in reloads}) >= 3
    assert len({each.shape for each in reloads}) == len(
        {each.mnemonic.removesuffix("sp").removesuffix(".w") for each in reloads}
    )


def assembled(text, compiler="clang"):
    source = f".text\n.globl f\n.type f,%function\nf:\n{text}\n.size f,.-f\n"
    return code_of(build("a.s", source, compiler)).function("f").instructions


def check_roles(listing, compiler="clang", preamble=""):
    """Assemble lines of the form `ROLE: instruction`, and check that each has its role."""
    expected, lines = zip(
        *(line.strip().split(": ", 1) for line in listing.strip().splitlines()), strict=True
    )
    found = assembled(preamble + "\n".join(lines), compiler)
    assert [(each.role.name, each.text) for each in found] == [
        (role, each.text) for role, each in zip(expected, found, strict=True)
    ]


def test_x86_pushes_of_arguments_and_the_address_of_a_buffer_in_rbp():
    check_roles(
        """
        LANDING: endbr64
        SAVE: push rbp
        SAVE: sub rsp, 48
        SPILL: mov [rsp+8], rdi
        OTHER: lea rbp, [rsp+16]
        OTHER: mov [rsp+24], rsi
        OTHER: mov qword ptr [rsp+32], 0
        BLOCK_MOVE: rep stosq
        OTHER: sub rsp, 8
        SLOT_OPERAND: push qword ptr [rsp+16]
        OTHER: call g
        RELOAD: mov rax, [rsp+24]
        OTHER: add rsp, 16
        OTHER: add rax, [rsp+24]
        OTHER: mov eax, eax
        OTHER: movq xmm0, rax
        VECTOR_MOVE: punpcklqdq xmm0, xmm0
        VECTOR_MOVE: movups [rdi], xmm0
        OTHER: pxor xmm1, xmm1
        OTHER: cvtsi2sd xmm1, rax
        SAVE: add rsp, 48
        SAVE: pop rbp
        OTHER: ret
        """,
        preamble=".intel_syntax noprefix\n",
    )


def test_thumb_saves_high_registers_by_way_of_low_ones_and_may_return_on_a_condition():
    check_roles(
        """
        SAVE: push {r4, lr}
        SAVE: mov r4, r8
        SAVE: push {r4}
        SAVE: sub sp, #8
        SPILL: str r0, [sp, #4]
        OTHER: cmp r0, #0
        SELECT: it eq
        SELECT: moveq r1, #3
        OTHER: itt ne
        SAVE: addne sp, #12
        SAVE: popne {r4, pc}
        RELOAD: ldr r0, [sp, #4]
        SAVE: add sp, #8
        SAVE: pop {r2}
        SAVE: mov r8, r2
        SAVE: pop {r4, pc}
        """,
        "clang --target=thumbv7m-none-eabi",
        ".syntax unified\n",
    )


def test_a_cold_part_uses_the_slots_of_its_main_part():
    source = """.intel_syntax noprefix
    .type f,@function; f: sub rsp, 24; mov [rsp+8], rdi; call g; test eax, eax; jne .Lcold
    .Lback: add rsp, 24; ret; .size f,.-f
    .section .text.unlikely,"ax"
    .type f.cold,@function; f.cold: ud2; .Lcold: mov rax, [rsp+8]; jmp .Lback; .size f.cold,.-f.cold
    """
    function = code_of(build("a.s", source, "clang")).function("f")
    assert [each.role for each in having(function, *SLOT_ROLES)] == [Role.SPILL, Role.RELOAD]


def test_a_variable_that_is_named_like_a_register_stays_in_a_shape():
    first, second, _ = assembled("lui a1, %hi(a0)\nlui a2, %hi(s1)\nret", "clang --target=riscv32")
    assert (first.shape, second.shape) == ("lui x, 0 <a0>", "lui x, 0 <s1>")


def test_a_reload_has_one_shape_with_and_without_a_frame_pointer():
    frame = "stp x29, x30, [sp, #-16]!\nmov x29, sp\nsub sp, sp, #32\n"
    *_, first, second = assembled(frame + "ldur x0, [x29, #-8]\nldr x9, [sp, #8]", "clang --target=aarch64")
    assert first.shape == second.shape == "ldr x, [stack]"


def test_a_riscv_call_needs_no_relocation():
    source = (
        "static __attribute__((noinline)) int s(int x) { return x * x; } int f(int x) { return s(x) + 1; }"
    )
    path = build("a.c", source, "clang -O2 --target=riscv64-linux-gnu -mno-relax")
    code = code_of(path)
    assert (code.function("f").calls, code.refers_to["f"]) == ({"s": 1}, {"s"})


def test_webassembly_has_vector_roles():
    code = code_of(build("a.c", SOURCE, "clang -O2 --target=wasm32 -msimd128"))
    assert {each.mnemonic for each in having(code.function("add"), Role.VECTOR_WORK)} == {"i32x4.add"}
    assert {each.mnemonic for each in having(code.function("add"), Role.VECTOR_MOVE)} == {
        "v128.load",
        "v128.store",
    }
    assert having(code.function("choose"), Role.TABLE_JUMP)


def test_a_register_is_saved_on_the_paths_that_need_it_also_after_a_call_that_never_returns():
    check_roles(
        """
        SAVE: sub rsp, 40
        OTHER: test edi, edi
        OTHER: je 1f
        SAVE: mov [rsp+32], rbx
        COPY: mov rbx, rdi
        OTHER: call abort
        SAVE: 1: mov [rsp+24], r12
        SAVE: mov [rsp+32], rbx
        SPILL: mov [rsp], rsi
        OTHER: lea rdi, [rsp+rsi]
        OTHER: add rdi, 8
        OTHER: call g
        RELOAD: mov rax, [rsp]
        SAVE: mov r12, [rsp+24]
        SAVE: mov rbx, [rsp+32]
        SAVE: add rsp, 40
        OTHER: ret
        """,
        preamble=".intel_syntax noprefix\n",
    )


def test_linked_riscv_code_has_the_callees_and_the_roles_of_its_object(built):
    need("ld.lld")
    path = built("riscv64", "-fPIC -mno-relax")
    sh(f"ld.lld -shared {path} -o a.so")
    for name in ("choose", "count", "tail", "pressure", "through_table"):
        before, after = (code_of(file).function(name).instructions for file in (path, "a.so"))
        assert [(i.role, i.flow, i.callee) for i in before] == [(i.role, i.flow, i.callee) for i in after]


@pytest.mark.parametrize("bits", [32, 64])
def test_a_compressed_riscv_instruction_has_the_fields_of_its_long_form(bits):
    lines = ["addi a0, sp, 1020", "addi sp, sp, -496", "addi t0, t0, -31", "li a1, 17", "lui a2, 0xfffe1"]
    lines += [f"{name} a3, a3, 21" for name in ("srli", "srai", "slli", "andi")]
    lines += [f"{name} s1, s1, a5" for name in ("add", "sub", "xor", "or", "and", "mul")]
    lines += ["mv a0, t3", "jr a5", "jalr a5", "ebreak", "not a0, a0", "zext.b a0, a0", "sext.h a1, a1"]
    lines += [
        "j -1366",
        "j 682",
        "beqz a0, -170",
        "bnez s0, 84",
        "lbu a0, 1(a1)",
        "lh a0, 2(a1)",
        "sb a0, 3(a1)",
    ]
    words = [
        ("lw", "sw", "a2", 4),
        ("fld", "fsd", "fa2", 8),
        ("flw", "fsw", "fa2", 4) if bits == 32 else ("ld", "sd", "a2", 8),
    ]
    for load, store, register, size in words:
        places = (f"{21 * size}(a4)", f"{10 * size}(a4)", f"{42 * size}(sp)", f"{21 * size}(sp)")
        lines += [f"{name} {register}, {place}" for name in (load, store) for place in places]
    lines += ["jal 1364"] if bits == 32 else ["addiw a0, a0, -7", "subw a0, a0, a1", "addw a0, a0, a1"]
    clang = f"{compiler_named('current clang')} --target=riscv{bits} -mno-relax -march=rv{bits}g"
    short, long = (assembled("\n".join(lines), clang + more) for more in ("c_zbb_zcb", "_zbb"))
    assert [each.text for each in short if each.size != 2] == []
    assert [fields_of(each.form, bits).word for each in short] == [each.form for each in long]
    assert [fields_of(each.form, bits).word for each in long] == [each.form for each in long]
