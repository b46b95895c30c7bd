"""ELF files and archives that are ordinary output of some tool, and unlike most."""

import re
import struct
import sys
from pathlib import Path

import pytest

import optstat

from support import build, cli, functions, has, sh, write

CALLER = """
int g(int), h(int); extern int far[]; static int own[400];
static __attribute__((noinline)) int step(int n) { return own[n]++ + own[300]; }
int f(int n) { switch (n) { case 1: return CALLEE(far[70]); case 2: n *= 7; case 3: n += far[-3]; case 4: n ^= own[9]; case 6: n--; } return step(n) + 1; }
"""


@pytest.mark.parametrize("target", ["x86_64-linux", "aarch64-linux", "x86-linux"])
def test_compact_relocations_give_the_hashes_of_plain_ones(target):
    write("a.c", CALLER)
    hashes = {}
    for callee, flags in (
        ("g", ""),
        ("g", "-Wa,--crel,--allow-experimental-crel"),
        ("h", "-Wa,--crel,--allow-experimental-crel"),
    ):
        sh(
            f"{sys.executable} -m ziglang clang --target={target.replace('x86-', 'i386-')} -O2 -DCALLEE={callee} {flags} -c a.c -o a.o"
        )
        assert (".crel.text" in sh("readelf -SW a.o")) == bool(flags)
        hashes[callee, bool(flags)] = functions("a.o")["f"]["code_hash"]
    assert hashes["g", False] == hashes["g", True] != hashes["h", True]


@pytest.mark.parametrize("flags", ["-c", "-shared -fPIC"])
@pytest.mark.parametrize("sections", ["all", "list=blocks.txt"])
def test_llvms_split_pieces_belong_to_their_function(sections, flags):
    write("blocks.txt", "!f\n!!0\n")
    sh(f"clang -O2 -fbasic-block-sections={sections} -DCALLEE=g {flags} {write('a.c', CALLER)} -o a")
    sizes = {name: int(size, 16) for size, name in re.findall(r"\w+ (\w+) [tT] (f\b\S*)", sh("nm -S a"))}
    assert len(sizes) > 1
    found = functions("a")
    has(found["f"], code_bytes=sum(sizes.values()), cold_bytes=sizes.get("f.cold", 0))
    assert not [name for name in found if name.startswith(("f.", "<"))]


def patch_symbol(path, table, name, offset, layout, value):
    """Overwrite the field at `offset` in a symbol's entry."""
    start = int(re.search(rf"\] {table} +\w+ +\w+ (\w+)", sh(f"readelf -SW {path}"))[1], 16)
    listing = sh(f"readelf -sW {path}").partition(f"'{table}'")[2]
    index = int(re.search(rf"(\d+):.* {name}$", listing, re.M)[1])
    data = bytearray(Path(path).read_bytes())
    struct.pack_into(layout, data, start + 24 * index + offset, value)
    Path(path).write_bytes(data)


LIBRARY = 'const char note[8] = "meta"; int twice(int x) { return 2 * x; } int other(int x) { return x + 9; }'


@pytest.mark.parametrize("flags", ["", "-s"])
def test_a_stale_section_in_the_dynamic_symbols_costs_at_most_that_symbol(flags):
    sh(f"gcc -O2 -shared -fPIC {flags} {write('l.c', LIBRARY)} -o l.so")
    before = functions("l.so")
    patch_symbol("l.so", ".dynsym", "note", 6, "<H", 200)
    assert functions("l.so") == before
    assert ("section does not exist: note" in cli("show", "l.so").err) == bool(flags)


def test_a_gate_says_that_it_did_not_see_a_function_whose_section_is_gone():
    source = LIBRARY + " static __attribute__((used)) int own(void) { return 1; }"
    sh(f"gcc -O2 -c {write('l.c', source)} -o old.o && cp old.o new.o")
    patch_symbol("new.o", ".symtab", "twice", 6, "<H", 200)
    result = cli("diff", "old.o", "new.o", "--max-each", "code_bytes=0", "--strict")
    assert result.status == 1 and "twice in new.o" in result.out


def test_a_size_past_the_end_of_the_section_is_a_warning():
    path = build("l.c", LIBRARY)
    before = functions(path)
    patch_symbol(path, ".symtab", "twice", 16, "<Q", 10**6)
    after = functions(path)
    assert after["other"] == before["other"]
    has(after["twice"], code_bytes=before["twice"]["code_bytes"], size_from="unwind")
    assert "reaches past the symbol's section: twice" in cli("show", path).err


@pytest.mark.parametrize("flags", ["rcT", "rc"])
def test_an_archive_within_an_archive_is_read(flags):
    for name in ("a", "b_with_a_long_name", "c"):
        build(f"{name}.c", f"int {name}(int x) {{ return x + 1; }}")
    sh(f"mkdir sub && ar rc sub/inner.a a.o b_with_a_long_name.o && ar {flags} outer.a sub/inner.a c.o")
    inner = "sub/inner.a" if "T" in flags else "inner.a"
    modules = {name: row["module"] for name, row in functions("outer.a").items()}
    assert modules == {
        "a": f"{inner}(a.o)",
        "b_with_a_long_name": f"{inner}(b_with_a_long_name.o)",
        "c": "c.o",
    }


def test_a_thin_archive_whose_inner_archive_changed_is_refused():
    build("a.c", "int a(void) { return 1; }"), build("b.c", "int b(void) { return 1; }")
    sh("ar rc inner.a a.o b.o && ar rcT thin.a inner.a && ar d inner.a b.o")
    cli("show", "thin.a").refuses("thin.a", "a member of 'inner.a' that is no longer there")


def test_archives_nest_eight_deep_and_no_deeper():
    build("a.c", "int a(void) { return 1; }")
    sh("ar rc 1.a a.o" + "".join(f" && ar rc {depth}.a {depth - 1}.a" for depth in range(2, 10)))
    assert optstat.read("8.a").table("function")["name"].to_list() == ["a"]
    cli("show", "9.a").refuses("9.a", "nested more than 8 deep")
