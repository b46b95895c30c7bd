"""WebAssembly objects, modules and components, against llvm-objdump, wabt and the binary format."""

import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import optstat
from optstat.code.decode.isa.wasm.opcodes import GROUP_SIZE, OPCODES
from optstat.code.module import Extras, read_module
from optstat.code.source.disassembly import CodeFile
from optstat.model.catalog import OP_METRICS

from support import Diff, build, cli, functions, has, need, sh, write

CLANG = "clang --target=wasm32 -O2"
FEATURES = "-msimd128 -mbulk-memory -msign-ext -mnontrapping-fptoint -matomics -mtail-call"
LINK = "-nostdlib -Wl,--no-entry,--export-dynamic,--allow-undefined -fvisibility=default"
PROGRAM = """
int puts(const char *); int other(int);
int counts[64], total = 5; static const short steps[4] = {3, 1, 4, 1};
static __attribute__((noinline)) int step(int i) { return steps[i & 3] * total; }
int sum(const int *p, int n) { int s = 0; while (n--) s += *p++; return s; }
void copy(char *to, const char *from, unsigned long n) { __builtin_memcpy(to, from, n); }
long long narrow(double d, int i) { return (long long)d + (signed char)i; }
int bump(int i) { return __atomic_fetch_add(&counts[i], step(i), __ATOMIC_SEQ_CST); }
int greet(void) { return puts("hello there") + 1; }
int (*chosen(void))(int) { return bump; }
int apply(int (*f)(int), int x) { return f(x + 1); }
int pick(int x) {
  switch (x) { case 0: return other(7); case 1: return 9; case 2: return step(x) + 1; case 4: puts("four"); }
  return x;
}
"""
HEADER, COMPONENT = b"\0asm\1\0\0\0", b"\0asm\x0d\0\1\0"


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def sized(content):
    return number(len(content)) + content


def listed(items):
    return number(len(items)) + b"".join(items)


def section(code, content):
    return bytes([code]) + sized(content)


def module(bodies, types=(b"\x60\0\0",), before_code=b"", after_code=b""):
    """A module whose functions `f0`, `f1`, ... have these bodies and the first type."""
    names = listed([number(index) + sized(b"f%d" % index) for index in range(len(bodies))])
    return b"".join(
        [
            HEADER,
            section(1, listed(types)),
            section(3, listed([b"\0"] * len(bodies))),
            before_code,
            section(10, listed([sized(body) for body in bodies])),
            after_code,
            section(0, sized(b"name") + section(1, names)),
        ]
    )


def saved(content, name="m.wasm"):
    Path(name).write_bytes(content)
    return name


def link(name, source, flags=""):
    need("wasm-ld")
    sh(f"{CLANG} {LINK} {flags} {write(f'{name}.c', source)} -o {name}.wasm")
    return f"{name}.wasm"


def assemble(name, text):
    sh(f"wat2wasm --enable-all --no-check --debug-names {write(f'{name}.wat', text)} -o {name}.wasm")
    return f"{name}.wasm"


def hashes(path):
    return {name: row["code_hash"] for name, row in functions(path).items()}


def differing(base, head):
    old, new = hashes(base), hashes(head)
    assert all(old.values()) and all(new.values())
    return {name for name in old if old[name] != new[name]}


def listing(path, name):
    return CodeFile(memoryview(Path(path).read_bytes())).function(name).instructions


def mnemonics(path):
    counted = {}
    for row in optstat.read(path, tables=["mnemonic"]).table("mnemonic").to_dicts():
        counted.setdefault(row["name"], Counter())[row["mnemonic"]] = row["inst_count"]
    return counted


def by_wabt(path):
    parts = re.split(r"(?m)^\w+ func\[\d+\] <(.*)>:$", sh(f"wasm-objdump -d {path}"))
    return {
        name: Counter(re.findall(r"(?m)\| +(?!local\[|nop$)([a-z]\S*)", text))
        for name, text in zip(parts[1::2], parts[2::2], strict=True)
    }


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("form", ["-c", LINK], ids=["object", "linked"])
def test_counts_and_sizes_equal_those_of_llvm_objdump_and_wabt(bits, form):
    need("wasm-ld")
    vectors = "" if bits == 32 else "-mno-simd128"  # clang 14 crashes on them in wasm64.
    sh(f"clang --target=wasm{bits} -O3 {FEATURES} {vectors} {form} {write('a.c', PROGRAM)} -o a.wasm")
    run, rows = optstat.read("a.wasm"), functions("a.wasm")
    assert run.meta["architectures"] == [f"wasm{bits}"] and not run.meta["warnings"]

    parts = re.split(r"(?m)^\w+ <(?!CODE)(.*)>:$", sh("llvm-objdump -d --no-show-raw-insn a.wasm"))
    counts = [len(re.findall(r"(?m)^ +\w+: +\t[a-z]", text)) for text in parts[2::2]]
    assert {name: row["inst_count"] for name, row in rows.items()} == dict(
        zip(parts[1::2], counts, strict=True)
    )
    assert mnemonics("a.wasm") == by_wabt("a.wasm")
    sizes = re.findall(r"func\[\d+\] size=(\d+) <(.*)>", sh("wasm-objdump -x a.wasm"))
    assert {name: row["code_bytes"] for name, row in rows.items()} == {
        name: int(size) for size, name in sizes
    }
    assert all(sum(row[metric] for metric in OP_METRICS) == row["inst_count"] for row in rows.values())
    assert bool(rows["sum"]["vector_ops"]) == (bits == 32) and not rows["copy"]["vector_ops"]
    has(rows["greet"], ops_literal=2, ops_arithmetic=1, ops_control_flow=2, call_ops=1, undecoded_bytes=0)
    assert "stack_ops" not in rows["greet"]

    sections = dict(run.table("section").select("name", "file_bytes").rows())
    assert sum(sections.values()) == Path("a.wasm").stat().st_size
    headers = re.findall(r'(\w+) start=.*size=(\w+)\) (?:"(.*)")?', sh("wasm-objdump -h a.wasm"))
    stated = {name or kind.lower().replace("elem", "element"): int(size, 16) for kind, size, name in headers}
    assert sections == stated | {"[headers]": sections["[headers]"]}
    assert "loaded_bytes" not in run.table("module").columns


def test_every_opcode_that_wabt_knows_has_its_name_and_its_length():
    """Each immediate is 11, the opcode of `end`, so a wrong length gives another count."""
    immediates = {"f32": b"\x0b" * 4, "f64": b"\x0b" * 8, "v128": b"\x0b" * 16, "lanes": b"\x0b" * 16}
    immediates |= {"access": b"\0\x8b\x0b", "block": b"\x7f", "labels": b"\2\x0b\x8b\x0b\x0b"}
    immediates |= {
        "values": b"\1\x7e",
        "heap": b"\x70",
        "byte": b"\0",
        "memory": b"\0",
        "data": b"\0",
        "integer": b"\x8b\x8b\x0b",
    }
    newer = r"throw_ref|try_table|.*call_ref|ref\.(eq|as_non_null)|br_on.*|.*128$|.*_wide_.|.*relaxed_(n?madd|dot).*"
    bodies = []
    for key, (mnemonic, kinds) in OPCODES.items():
        group, member = divmod(key, GROUP_SIZE)
        if group != 1 and not re.fullmatch(newer, mnemonic):
            opcode = bytes([0xFA + group]) + number(member) if group else bytes([member])
            bodies.append(
                b"\0" + opcode + b"".join(immediates.get(kind, b"\x0b") for kind in kinds) + b"\x0b"
            )
    data = section(11, listed([b"\1\0"]))
    path = saved(
        module(bodies, before_code=section(5, listed([b"\0\1"])) + section(12, b"\1"), after_code=data)
    )
    assert len(bodies) > 520 and mnemonics(path) == by_wabt(path)
    assert not any(row["unknown_ops"] or row["undecoded_bytes"] for row in functions(path).values())


def test_garbage_collection_and_new_exceptions_are_decoded():
    types = [b"\x60\0\0", b"\x4e\2\x50\0\x5f\2\x7f\1\x63\1\0\x5e\x78\1"]
    code = {
        "010163 01": r"func \(\); locals 1 \(ref null struct_\w+\)",
        "fb0101": r"struct.new_default struct_\w+",
        "fb020100": r"struct.get struct_\w+ 0",
        "fb110202": r"array.copy array_\w+ array_\w+",
        "fb176c": "ref.cast null i31",
        "02646e": r"block -> \(ref any\)",
        "fb1801006e01": r"br_on_cast 1 0 any struct_\w+",
        "1f4002000b000301": r"try_table \(catch 11 0\) \(catch_all_ref 1\)",
        "0a": "throw_ref",
        "1c01636d": r"select \(ref null eq\)",
        "1500": r"return_call_ref \(\)",
        "fd8502": "f32x4.relaxed_madd",
        "28420b8b01": "i32.load memory=11 offset=139",
        "fc0a0001": "memory.copy 0 memory=1",
        "fc13": "i64.add128",
        "0b": "end",
    }
    path = saved(module([bytes.fromhex("".join(code))], types))
    for instruction, (encoded, text) in zip(listing(path, "f0"), code.items(), strict=True):
        assert re.fullmatch(text, instruction.text) and instruction.size == len(bytes.fromhex(encoded))
    has(functions(path)["f0"], inst_count=15, ops_memory=5, ops_control_flow=6, unknown_ops=0)


@pytest.mark.parametrize(
    "rest",
    [
        "ff 41 0b",
        "fd 9a01 0b",
        "28 22 00 01 0b",
        "d0 65 70 0b",
        "02 60 0b",
        "0e 7f 00 0b",
        "44 00 0b",
        "41 80",
    ],
    ids=["opcode", "vector opcode", "ordering", "shared heap", "block type", "labels", "float", "number"],
)
def test_what_is_unknown_or_cut_off_is_undecoded_to_the_end_of_its_function(rest):
    sound = b"\0\x41\1\x0f\x41\2\x1a"
    path = saved(module([sound + bytes.fromhex(rest), sound + b"\x0b", b"\1\1\x55\x0b"]))
    rows = functions(path)
    has(rows["f0"], inst_count=4, undecoded_bytes=len(bytes.fromhex(rest)), code_hash=None)
    has(rows["f1"], inst_count=5, undecoded_bytes=0)
    has(rows["f2"], inst_count=0, undecoded_bytes=4, code_hash=None)
    assert listing(path, "f0")[-1].text == f".byte {bytes.fromhex(rest).hex(' ')}"
    assert "do not decode" in cli("show", path).err


def test_a_long_table_of_branches_is_one_instruction():
    body = b"\0\x41\0\x0e" + listed([b"\0"] * 700) + b"\0\1\x0b"
    has(functions(saved(module([body])))["f0"], inst_count=3, padding_bytes=1, undecoded_bytes=0)


def numbered_module(extras, callee="$a", constant=7, variable="$g", signature="$t", table="$u"):
    def fillers(text):
        return " ".join(text.format(n, "i64 " * n) for n in range(extras))

    return f"""(module {fillers("(type (func (param f32 {1})))")}
      (type $t (func (param i32) (result i32))) (type $s (func (param i32) (result i64)))
      {fillers("(table $x{0} 1 funcref) (global $x{0} i32 (i32.const 0)) (func $x{0})")}
      (table $u 1 funcref) (table $v 1 funcref)
      (global $g (mut i32) (i32.const 0)) (global $h (mut i32) (i32.const 0)) (func $a) (func $b)
      (func $f (type $t) call {callee} ref.func $a drop global.get {variable} i32.const {constant}
        call_indirect {table} (type {signature}) block (type $t) end))"""


def test_the_hash_outlasts_renumbering_even_where_indexes_get_longer():
    base, head = (functions(assemble(f"m{extras}", numbered_module(extras)))["f"] for extras in (0, 130))
    assert base["code_hash"] == head["code_hash"] is not None
    assert head["code_bytes"] == base["code_bytes"] + 6
    changes = [{"callee": "$b"}, {"constant": 8}, {"variable": "$h"}, {"signature": "$s"}, {"table": "$v"}]
    others = {hashes(assemble("other", numbered_module(0, **change)))["f"] for change in changes}
    assert len(others - {base["code_hash"]}) == len(changes)


def test_nameless_globals_are_told_apart_within_a_function():
    copies = [b"\0\x23%c\x24%c\x0b" % pair for pair in ((0, 1), (2, 0), (1, 1))]
    found = hashes(saved(module(copies)))
    assert found["f0"] == found["f1"] != found["f2"]


@pytest.mark.parametrize("is_linked", [False, True])
def test_the_hash_of_compiled_code_sees_callees_and_strings_but_not_addresses(is_linked):
    def made(name, source):
        return (
            link(name, source, "-matomics") if is_linked else build(f"{name}.c", source, f"{CLANG} -matomics")
        )

    base = made("base", PROGRAM)
    ahead = 'int first[99] = {1}; void *odd(float f) { return f ? "moves the strings" : (void *)odd; }'
    assert differing(base, made("moved", ahead + PROGRAM)) == set()
    edited = PROGRAM.replace("hello there", "hello where").replace("other", "another")
    assert differing(base, made("edited", edited.replace("return bump", "return another"))) == {
        "greet",
        "pick",
        "chosen",
    }
    # Only an object says which variable an address lies in.
    assert differing(base, made("table", PROGRAM.replace("{3, 1,", "{2, 7,"))) == (
        set() if is_linked else {"step"}
    )


def test_objects_have_variables_aliases_and_comdat_and_archives_hold_them():
    shared = "inline __attribute__((noinline)) int twice(int x) { static int n; return n += 2 * x; }\n"
    own = 'extern "C" { int table[10] = {1}; int a(int x) { return twice(x); } int b(int) __attribute__((alias("a"))); }'
    build("a.cpp", shared + own, CLANG)
    hidden = "static __attribute__((noinline)) int hid(int x) { return twice(x) + 1; }"
    build(
        "c.cpp", shared + hidden + 'extern "C" __attribute__((weak)) int c(int x) { return hid(x); }', CLANG
    )
    sh("llvm-ar rc lib.a a.o c.o")
    rows = functions("lib.a")
    assert {name: (row["module"], row["linkage"]) for name, row in rows.items()} == {
        "_Z5twicei": ("a.o", "comdat"),
        "a": ("a.o", "global"),
        "_ZL3hidi": ("c.o", "local"),
        "c": ("c.o", "global"),
    }
    assert rows["a"]["aliases"] == "b"
    variables = optstat.read("lib.a").table("variable").select("name", "variable_bytes", "section").rows()
    assert sorted(variables) == [("_ZZ5twiceiE1n", 4, ".bss._ZZ5twiceiE1n"), ("table", 40, ".data.table")]


def test_a_partial_link_is_an_object():
    sh(f"wasm-ld -r {build('a.c', PROGRAM, CLANG)} -o joined.o")
    assert optstat.read("joined.o").meta["hash_scheme"] == "wasm-object-1"
    assert differing("a.o", "joined.o") == set()


def test_a_module_is_named_by_its_name_section_or_else_by_its_exports():
    named = functions(link("a", PROGRAM))
    stripped = functions(link("b", PROGRAM, "-Wl,--strip-all"))
    (nameless,) = stripped.keys() - named.keys()
    assert named.keys() - stripped.keys() == {"step"}
    has(stripped[nameless], linkage="nameless", code_bytes=named["step"]["code_bytes"], code_hash=None)
    assert "call ? (i32) -> i32" in [instruction.text for instruction in listing("b.wasm", "bump")]

    kept = optstat.read(link("c", PROGRAM, "-Wl,--emit-relocs"))
    variables = set(kept.table("variable").select("name", "variable_bytes", "section").rows())
    assert variables == {("total", 4, ".data"), ("steps", 8, ".rodata"), ("counts", 256, ".bss")}
    assert differing("a.wasm", "c.wasm") == set() and not kept.meta["warnings"]


def test_branches_lead_to_the_start_of_a_loop_or_the_end_of_a_block():
    text = "(module (func $f block loop br_if 0 br_if 1 if br 0 else br 3 end end end))"
    lines = listing(assemble("m", text), "f")[1:]
    place = {line.address: index for index, line in enumerate(lines)}
    assert [place.get(line.target) for line in lines] == [None, None, 1, 10, 7, 8, 8, 11, *[None] * 4]


def test_explain_names_callees_and_variables_and_sees_a_vectorised_loop():
    build("old/a.c", PROGRAM, CLANG)
    build(
        "new/a.c",
        PROGRAM.replace("other(7)", "sum(counts + 2, x) + puts(0)"),
        f"{CLANG} -msimd128 -fno-inline",
    )
    shown = cli("explain", "old", "new", "pick").out
    assert all(
        re.search(line, shown) for line in (r"- +call other", r"\+ +call sum", r"\+ +i32.const counts\+8")
    )
    assert "A loop is probably now vectorised" in cli("explain", "old", "new", "sum").out


def test_explain_tells_functions_of_one_name_apart():
    for name, second in (("a", b"\0\x0b"), ("b", b"\0\x41\x2a\x1a\x0b")):
        saved(module([b"\0\x0b", second]).replace(b"f1", b"f0"), f"{name}.wasm")
    assert re.search(r"\+ +i32.const 42", cli("explain", "a.wasm", "b.wasm", "b.wasm~2:f0").out)


def test_replay_compares_two_compilers_of_webassembly():
    need("clang")
    write("a.c", PROGRAM)
    systems = ["--with", f"small={CLANG} -Os", "--with", f"fast={CLANG} -O3 -msimd128"]
    assert Diff("a.c", *systems, command="replay").verdicts("code_bytes")["a.c sum"] == "regressed"


def test_build_traces_the_demangled_functions_of_a_module_to_their_sources():
    need("clang", "wasm-ld", "make")
    write("p/a.cpp", "int sum(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }")
    write("p/Makefile", f"app.wasm: a.o\n\t$(CC) {LINK} -Wl,--export-all $^ -o $@\n")
    systems = ["--with", f"small={CLANG} -Os", "--with", f"fast={CLANG} -O3 -msimd128"]
    assert Diff("p", *systems, command="build").verdicts("code_bytes") == {"a.cpp _Z3sumPii": "regressed"}


def test_the_modules_of_a_component_are_its_members():
    inner, outer = module([b"\0\x0b"]), module([b"\0\x41\1\x1a\x0b", b"\0\x0b"])
    content = COMPONENT + section(1, outer) + section(7, b"\0") + section(4, COMPONENT + section(1, inner))
    run = optstat.read(saved(content))
    rows = run.table("function").select("module", "name", "code_bytes").rows()
    assert sorted(rows) == [("module0", "f0", 5), ("module0", "f1", 2), ("module1", "f0", 2)]
    assert run.table("section")["file_bytes"].sum() == len(content)
    for _ in range(40):
        content = COMPONENT + section(4, content)
    cli("show", saved(content)).refuses("m.wasm", "nested more than 32 deep")


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (module([b"\0\x0b"])[:22], "of the 4 bytes of section 'code' at byte 20"),
        (module([b"\0\x0b"])[:18], "1 functions are declared, and 0 have code"),
        (HEADER + section(3, number(2**40)), "lists 1,099,511,627,776 items"),
        (HEADER + section(3, b"\x80" * 12), "overlong number"),
        (HEADER + section(99, b""), "section id 0x63"),
        (HEADER + section(3, b"\0") * 2, "second section 'function'"),
        (b"\0asm\2\0\0\0", "version"),
    ],
)
def test_a_damaged_file_is_refused(content, phrase):
    cli("show", saved(content)).refuses("m.wasm", phrase)


def test_damaged_names_and_unknown_types_cost_no_sizes():
    sound = module([b"\0\x0b"])
    run = optstat.read(saved(sound[:-3] + b"\x7ff0"))
    assert (
        run.table("function")["code_bytes"].to_list() == [2]
        and "names are not used" in run.meta["warnings"][0]
    )
    run = optstat.read(saved(module([b"\0\x0b"], [b"\x5d\0"])))
    assert run.table("function")["inst_count"].to_list() == [1] and "no code_hash" in run.meta["warnings"][0]
    assert "code_hash" not in run.table("function").columns


def test_a_file_with_changed_bytes_is_read_or_refused():
    shutil.copy(build("a.c", PROGRAM, f"{CLANG} {FEATURES}"), "a.wasm")
    chance, outcomes = random.Random(1), Counter()
    for path in ["a.wasm", link("b", PROGRAM, FEATURES)] * 60:
        content = bytearray(Path(path).read_bytes())
        for _ in range(2):
            content[chance.randrange(len(HEADER), len(content))] = chance.randrange(256)
        try:
            read = read_module("m", memoryview(content), extras=Extras(by_mnemonic=True, call_graph=True))
            assert sum(read.sections["file_bytes"]) == len(content)
            outcomes["read"] += 1
        except optstat.OptstatError:
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 10


def test_explain_shows_the_addresses_that_equal_hashes_leave_out():
    source = (
        "int one = 1, two = 2; int reads(int x) { return VARIABLE + x; } int same(int x) { return one * x; }"
    )
    write("a.c", source)
    for variable in ("one", "two"):
        sh(f"{CLANG} {LINK} -DVARIABLE={variable} a.c -o {variable}.wasm")
    out = cli("explain", "one.wasm", "two.wasm", "reads").out
    assert "differs only in 1 reference" in out and "Same code" not in out
    old, new = (int(address, 16) for address in re.findall(r"offset=\? \((\w+)\)", out))
    assert new - old == 4
    assert "Same code on both sides." in cli("explain", "one.wasm", "two.wasm", "same").out
