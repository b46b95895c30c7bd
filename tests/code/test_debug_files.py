"""Separate debug files: how they are found, what they give, and which are refused."""

import re

import pytest

import optstat
from optstat.code.debug import debug_files

from support import Diff, cli, sh, write

SOURCE = """
static __attribute__((noinline)) int hidden(volatile int *p) { return WORK; }
int main(int count, char **words) { return hidden(&count) + 1; }
"""


def split_builds(flags=""):
    """Build `old` and `new`, each with `full`, a stripped `app` and its `app.debug`, and no link to that."""
    for side, work in (("old", "p[0]"), ("new", "p[0] * p[1] / p[2] + p[3] % p[4] * p[5]")):
        write(f"{side}/m.c", SOURCE.replace("WORK", work))
        sh(f"gcc -g -O2 {flags} -fdebug-prefix-map={side}=. {side}/m.c -o {side}/full")
        sh(f"objcopy --only-keep-debug {side}/full {side}/app.debug && strip {side}/full -o {side}/app")


def functions_of(path, **options):
    return optstat.read(path, **options).table("function").drop("module")


@pytest.mark.parametrize("flags", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_a_debug_link_gives_all_that_stripping_took_and_a_stale_file_is_not_used(flags):
    split_builds(flags)
    sh("objcopy --add-gnu-debuglink=old/app.debug old/app")
    assert functions_of("old/app").equals(functions_of("old/full"))
    sh("mkdir old/.debug && mv old/app.debug old/.debug && cp new/app.debug old")
    assert functions_of("old/app").equals(functions_of("old/full"))
    sh("rm -r old/.debug")
    run = optstat.read("old/app")
    assert "hidden" not in run.table("function")["name"]
    evidence = "checksum" if "none" in flags else "build id"
    assert any(f"is not used: it is of another build: its {evidence}" in warning for warning in run.warnings)
    cli("show", "old/app", "--debug-file", "new/app.debug").refuses("new/app.debug is refused", evidence)


def test_each_side_of_a_diff_finds_its_own_file_among_those_given():
    split_builds("-Wl,--build-id")
    given = ("--debug-file", "new/app.debug", "--debug-file", "old/app.debug")
    expected = Diff("old/full", "new/full", "--by", "source").rows("code_bytes")
    assert [row["key"] for row in expected] == [{"source": "m.c"}]
    assert Diff("old/app", "new/app", "--by", "source", *given).rows("code_bytes") == expected
    assert Diff("old/full", "new/app", "--by", "source", *given[:2]).rows("code_bytes") == expected
    explained = cli("explain", "old/app", "new/app", "hidden", *given)
    assert "idiv" in explained.out and "; line 2" in explained.out
    cli("diff", "old/app", "new/app", *given[:2]).refuses("old/app: --debug-file", "another build")
    cli("show", "old/app", "--debug-file", "old/m.c").refuses("no ELF file")
    cli("show", "old/app", "--debug-file", "absent").refuses("absent: no such file")


def test_a_build_id_leads_to_the_file_in_a_given_folder_or_in_that_of_the_system(monkeypatch, tmp_path):
    split_builds("-Wl,--build-id")
    first, rest = re.search(r"Build ID: (..)(\w+)", sh("readelf -n old/app")).groups()
    sh(f"install -D old/app.debug store/.build-id/{first}/{rest}.debug")
    assert "hidden" not in functions_of("old/app")["name"]
    assert functions_of("old/app", debug_files="store").equals(functions_of("old/full"))
    monkeypatch.setattr(debug_files, "SYSTEM_FOLDER", tmp_path / "store")
    assert functions_of("old/app").equals(functions_of("old/full"))


def test_without_id_or_link_the_sections_must_agree_and_the_doubt_is_told():
    split_builds("-Wl,--build-id=none")
    run = optstat.read("old/app", debug_files=["new/app.debug", "old/app.debug"])
    assert run.table("function").drop("module").equals(functions_of("old/full"))
    assert any(
        "only the sizes of its sections tie it to old/app.debug" in warning for warning in run.warnings
    )
    cli("show", "old/app", "--debug-file", "new/app.debug").refuses("another build", "sections")


def test_in_a_folder_a_debug_file_serves_its_binary_and_is_no_module():
    split_builds()
    sh("objcopy --add-gnu-debuglink=old/app.debug old/app && rm old/full")
    run = optstat.read("old")
    assert run.table("module")["module"].to_list() == ["app"]
    assert "hidden" in run.table("function")["name"]


@pytest.mark.parametrize("name", ["app.debug", "symbols"])
def test_in_a_folder_a_damaged_debug_file_costs_no_size_but_a_damaged_binary_is_refused(name):
    write("m.c", SOURCE.replace("WORK", "p[0]"))
    sh(f"gcc -g m.c -o full && mkdir out && head -c 3000 full > out/{name}")
    sh(f"objcopy --strip-all --add-gnu-debuglink=out/{name} full out/app")
    run = optstat.read("out")
    assert run.table("section").equals(optstat.read("out/app").table("section"))
    assert any(f"{name}: a damaged debug file" in warning for warning in run.warnings)
    sh(f"cp out/{name} out/other")
    cli("show", "out").refuses("out/other", "truncated")


@pytest.fixture
def library():
    """Build `found/x.so`, which leads to its debug file, and `alone/x.so`, beside which is a stale one."""
    internal = '__attribute__((visibility("hidden"))) int __api(int x) { return x * 3; }'
    write("x.c", internal + ' int api(int) __attribute__((alias("__api"), weak));')
    sh("mkdir found alone && gcc -g -fPIC -shared x.c -o found/x.debug")
    sh("gcc -g -O2 -fPIC -shared x.c -o alone/x.debug")
    sh(
        "objcopy --strip-all --add-gnu-debuglink=found/x.debug found/x.debug found/x.so && cp found/x.so alone"
    )


def test_a_debug_file_leaves_a_function_its_exported_name(library):
    names = functions_of("found/x.so")["name"]
    assert "api" in names and "frame_dummy" in names and "__api" not in names
    assert "__api" in functions_of("found/x.debug")["name"]


def test_the_search_can_be_turned_off_where_it_serves_only_one_side(library):
    assert functions_of("found/x.so", debug_files="none").equals(functions_of("alone/x.so"))
    gate = ("diff", "found/x.so", "alone/x.so", "--max-each", "code_bytes=0")
    cli(*gate).refuses("alone/x.debug is not used", "found/x.debug", "--debug-file none")
    assert "Gate passed" in cli(*gate, "--debug-file", "none").out
    optstat.read("alone/x.so").save("stored")
    assert not optstat.read("stored", debug_files="none").warnings[-1].startswith("--debug-file")


def test_the_part_that_dwz_moved_to_a_shared_file_is_read_from_there():
    split_builds()
    expected = functions_of("old/full")
    sh("dwz -m shared.debug -M ../shared.debug old/full new/full")
    assert functions_of("old/full").equals(expected)
    sh("rm shared.debug")
    assert any("shared.debug, which holds part" in warning for warning in optstat.read("old/full").warnings)
