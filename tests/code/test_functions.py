"""Each trap in measuring a function."""

import re

import pytest

import optstat

from support import Diff, build, cli, functions, has, sh, write


def assembled(name, **bodies):
    """x86-64 functions with sizes. `_` in a name stands for a dot; a leading `local_` makes it static."""
    lines = [".text"]
    for given, body in bodies.items():
        symbol = given.removeprefix("local_").replace("_", ".")
        lines += [] if given.startswith("local_") else [f".globl {symbol}"]
        lines += [f".type {symbol},@function", f"{symbol}: {body}", f".size {symbol},.-{symbol}"]
    return build(name, "\n".join([*lines, '.section .note.GNU-stack,"",@progbits', ""]), "gcc")


def test_pieces_are_summed_into_their_function_and_stay_viewable():
    path = assembled(
        "a.s",
        f="push %rax; ret",
        local_f_cold="ud2",
        local_f_part_0="ret",
        local_f_constprop_1_isra_0="inc %eax; ret",
        local_f_llvm_123="ret",
        local_g_isra_0="ret",
    )
    found = functions(path)
    assert set(found) == {"f", "g"}
    has(found["f"], code_bytes=2 + 2 + 1 + 3 + 1, inst_count=7, cold_bytes=2)
    assert "f.constprop.1.isra.0 3" in found["f"]["pieces"]


def test_statics_that_lto_renamed_stay_apart():
    path = assembled("a.s", local_step_llvm_1="ret", local_step_llvm_2="inc %eax; ret")
    assert sorted(optstat.read(path).table("function").select("name", "code_bytes").rows()) == [
        ("step", 1),
        ("step", 3),
    ]


STEP = "static __attribute__((noinline)) int step(int x) {{ return {}; }} int {}(int x) {{ return step(x) + 1; }}"


def test_same_named_statics_stay_apart_and_match_across_objects_and_a_linked_file():
    build("obj/a.c", STEP.format("x * 3", "one"))
    build("obj/b.c", STEP.format("x * x / 7 + x % 13", "two"))
    sh("gcc -shared -nostdlib obj/a.o obj/b.o -o lib.so")
    linked = optstat.read("lib.so").table("function")
    assert sorted(linked.filter(name="step")["module"]) == ["a.c", "b.c"]
    diff = Diff("obj", "lib.so")
    has(
        diff.summary("code_bytes"),
        compared=4,
        unchanged=4,
        only_base=0,
        only_head=0,
        same_value_other_code=None,
    )
    assert "hash schemes differ" in diff.warnings


def test_sources_and_members_of_one_name_are_numbered_alike_in_any_order():
    build("x/u.c", STEP.format("x * 3", "one"))
    build("y/u.c", STEP.format("x * x / 7 + x % 13", "two"))
    for name, order in (("a", "x/u.o y/u.o"), ("b", "y/u.o x/u.o")):
        sh(f"ar qc {name}.a {order}")
        sh(f"gcc -shared -nostdlib {order} -o {name}.so")
    assert optstat.read("a.a").table("module")["module"].to_list() == ["u.o", "u.o#2"]
    for kind in ("a", "so"):
        has(
            Diff(f"a.{kind}", f"b.{kind}").summary("code_bytes"),
            compared=4,
            unchanged=4,
            same_value_other_code=0,
        )


def test_aliases_count_once_and_match_under_any_of_their_names():
    both = build("a.c", 'int real(int x) { return x + 1; } int other(int) __attribute__((alias("real")));')
    (only,) = functions(both).values()
    has(only, name="other", aliases="real")
    has(
        Diff(both, build("b.c", "int real(int x) { return x + 1; }")).summary("code_bytes"),
        compared=1,
        only_base=0,
    )


def test_cxx_names_are_matched_mangled_and_shown_demangled():
    path = build("a.cpp", "struct Shape { virtual ~Shape(); }; Shape::~Shape() {}")
    assert {row["demangled"] for row in functions(path).values()} == {"Shape::~Shape()"}
    assert set(functions(path)) == {"_ZN5ShapeD0Ev", "_ZN5ShapeD1Ev"}
    assert "Shape::~Shape()" in cli("show", path).out


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "x86_64-w64-mingw32", "arm64-apple-macos"])
def test_a_comdat_function_counts_once_in_the_first_module(target):
    template = "template <class T> __attribute__((noinline)) T twice(T x) { return 2 * x; }"
    for name in "cab":
        build(
            f"obj/{name}.cpp",
            f"{template} int {name}(int x) {{ return twice(x); }}",
            f"clang -O2 -target {target}",
        )
    has(functions("obj")["_Z5twiceIiET_S0_"], module="a.o", linkage="comdat")


def test_padding_has_its_own_metric():
    path = assembled("a.s", f="inc %eax; .nops 7; xchg %ax,%ax; pause; ret")
    has(functions(path)["f"], code_bytes=14, inst_count=3, padding_bytes=9)


@pytest.mark.parametrize(
    ("body", "instructions", "data"),
    [
        ("mov $1,%eax; ret; .quad 0x5050505050505050", 2, 8),
        ("mov $1,%eax; ret; .quad 0x1122334455667788", 2, 8),
        ("mov 1f(%rip),%rax; ret; 1: .quad 0xc3c3c3c3c3c3c3c3", 2, 8),
        ("mov 1f(%rip),%rax; jmp 2f; 1: .quad 0xe8e8e8e8e8e8e8e8; 2: inc %eax; ret", 4, 8),
        ("test %eax,%eax; je 1f; ret; 1: inc %eax", 4, 0),
    ],
)
def test_data_in_x86_code_is_reported_and_not_counted(body, instructions, data):
    path = assembled("a.s", f=body)
    has(functions(path)["f"], inst_count=instructions, undecoded_bytes=data)
    assert ("not in inst_count" in cli("show", path).err) == bool(data)


def test_aarch64_mapping_symbols_are_honoured():
    source = ".globl f\n.type f,%function\nf: b 1f\n.word 0xd503201f, 0x8b020020\n1: nop\nret\n.size f,.-f\n"
    found = functions(build("a.s", source, "clang -target aarch64-linux-gnu"))
    has(found["f"], code_bytes=20, inst_count=2, padding_bytes=4, undecoded_bytes=8)


SWITCH = """int left(int), right(int);
int pick(int x) { switch (x) { case 0: return left(1); case 1: return right(2) + 1; case 2: return left(7) * 2;
  case 3: return right(4) - 3; case 4: return 99; case 5: return right(9) - 4; } return 0; }
int last(int x) { return x + 1; }"""


@pytest.mark.parametrize(
    "target",
    [
        "x86_64-apple-macos",
        "arm64-apple-macos",
        "x86_64-pc-windows-msvc",
        "aarch64-pc-windows-msvc",
        "i686-w64-mingw32",
    ],
)
def test_macho_and_coff_functions_have_the_instructions_that_the_compiler_wrote(target):
    found = functions(build("a.c", SWITCH, f"clang -O2 -target {target}"))
    listing = sh(f"clang -O2 -target {target} -S a.c -o -")
    written = [
        len(re.findall(r"(?m)^\t[a-z]", part)) for part in re.split(r"(?m)^_?(?:pick|last):", listing)[1:]
    ]
    assert [found[name]["inst_count"] for name in ("pick", "last")] == written
    assert {row["size_from"] for row in found.values()} == {"estimated"}


def test_a_missing_size_is_estimated_without_the_padding_and_says_so():
    path = build("a.s", ".globl f, g\n.type f,@function\nf: inc %eax\nret\n.p2align 4\ng: ret\n", "gcc")
    found = functions(path)
    has(found["f"], code_bytes=3, inst_count=2, size_from="estimated")
    has(found["g"], code_bytes=1, size_from="estimated")
    assert "estimated" in cli("show", path).err


@pytest.mark.parametrize("target", ["thumbebv7-linux-gnueabi", "powerpc64le-linux-gnu", "mips-linux-gnu"])
def test_other_architectures_have_sizes_and_no_false_functions(target):
    path = build("a.c", SWITCH, f"clang -O2 -target {target}")
    sizes = {
        name: int(size) for size, name in re.findall(r"(\d+) FUNC .* (\w+)\n", sh(f"readelf -sW {path}"))
    }
    assert {name: row["code_bytes"] for name, row in functions(path).items()} == sizes
    assert "inst_count" not in functions(path)["pick"]
    assert "no decoder" in cli("show", path).err


def test_function_sections_change_nothing():
    source = STEP.format("x * 3", "one") + SWITCH
    diff = Diff(build("a.c", source, "gcc -O1"), build("b.c", source, "gcc -O1 -ffunction-sections"))
    has(diff.summary("code_bytes"), compared=4, unchanged=4, same_value_other_code=0)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_lto_object_is_skipped_with_the_reason(compiler):
    result = cli("show", build("a.c", SWITCH, f"{compiler} -O2 -flto"), "--format", "jsonl")
    (module,) = result.lines
    has(module, table="module", status="skipped", text_bytes=None)
    assert "-fno-lto" in module["message"]
    assert "LTO" in result.err


def test_stripped_code_is_totalled_from_unwind_ranges_and_never_matched():
    for name, expression in (("a", "x * 3"), ("b", "x * x / 7 + x % 13")):
        sh(f"gcc -shared -nostdlib {build(name + '.c', STEP.format(expression, 'one'))} -o {name}.so")
        sh(f"strip {name}.so -o {name}-stripped.so")
    sizes = [functions(f"{name}.o")["step"]["code_bytes"] for name in "ab"]
    diff = Diff("a-stripped.so", "b-stripped.so")
    has(diff.summary("code_bytes"), compared=1, only_base=0, only_head=0, net_change=sizes[1] - sizes[0])
    has(diff.summary("code_bytes"), nameless_base_total=sizes[0], nameless_head_total=sizes[1])
    assert diff.rows("code_bytes") == []
    assert re.search(r"stripped: functions cover \d+\.\d% of the text", diff.warnings)


def test_statics_stripped_from_an_object_are_still_totalled():
    path = build("a.c", STEP.format("x * 3", "one"))
    whole = sorted(row["code_bytes"] for row in functions(path).values())
    sh(f"strip --strip-unneeded {path}")
    assert sorted(row["code_bytes"] for row in functions(path).values()) == whole


def test_show_states_how_much_text_was_attributed():
    path = build("a.s", ".type f,@function\nf: ret\n.size f,1\n.fill 99,1,0x50\n", "gcc")
    result = cli("show", path)
    assert "1 of 100 bytes of text (1.0%)" in result.out
    assert "cover only 1.0%" in result.err


def test_rust_functions_match_whatever_their_hashes():
    source = "#[inline(never)] fn twice<T: Copy + std::ops::Add<Output = T>>(x: T) -> T { x + x }\n"
    write(
        "lib.rs", source + "#[inline(never)] pub fn both(a: u8, b: f32) -> f32 { twice(a) as f32 + twice(b) }"
    )
    for name in "ab":
        sh(f"rustc -O --crate-type lib --crate-name demo -C metadata={name} --emit obj lib.rs -o {name}.o")
    assert not set(functions("a.o")) & set(functions("b.o"))
    assert "demo::both" in {row["demangled"] for row in functions("a.o").values()}
    has(Diff("a.o", "b.o").summary("code_bytes"), compared=3, unchanged=3, same_value_other_code=0)
