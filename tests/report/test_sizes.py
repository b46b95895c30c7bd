"""What `show`, `diff` and the gate say of the bytes of whole files."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import optstat
from optstat.model.registry import Registry

from support import Diff, cli, need, sh, write

ARRAY = 65536
SOURCE = """
char table[%d] = {FIRST};
const char *greeting = TEXT;
unsigned key(void) { return KEY; }
#ifdef EXTRA
__attribute__((section(".extra"))) int extra[1024] = {1};
__attribute__((section(".text.constants"))) const int in_code[256] = {1};
#endif
int main(int count, char **words) { return table[count] + greeting[count] + SLOW; }
"""
DEFINES = {"FIRST": 0, "TEXT": "'\"hi\"'", "KEY": "0x45670123", "SLOW": "words[0][0]"}
VARIANTS = {
    "base": {},
    "data": {"FIRST": 1, "SLOW": 0},  # The array leaves .bss, and main shrinks.
    "text": {"TEXT": "'\"ho\"'"},
    "key": {"KEY": "0x45670124"},
    "extra": {"EXTRA": 1},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with NAME/app and NAME.o for each variant."""
    root = tmp_path_factory.mktemp("sizes")
    source = write(root / "app.c", SOURCE % ARRAY)
    for name, defines in VARIANTS.items():
        (root / name).mkdir()
        flags = " ".join(f"-D{macro}={value}" for macro, value in (DEFINES | defines).items())
        sh(f"gcc -O2 {flags} -c {source} -o {root}/{name}.o && gcc {root}/{name}.o -o {root}/{name}/app")
    return root


@pytest.fixture(autouse=True)
def inputs(built):
    shutil.copytree(built, ".", dirs_exist_ok=True)


def size(path):
    return Path(path).stat().st_size


def gate_of(*arguments):
    # A rule holds whatever is shown, and a report on one metric is much quicker than one on thirty.
    shown = ["--metric", "text_bytes"] * {"--table", "--by", "--match"}.isdisjoint(arguments)
    result = cli(*arguments, *shown, "--format", "json")
    gate = json.loads(result.out)["gate"]
    assert result.status == (0 if gate["passed"] else 1)
    return gate


def failures(*arguments):
    found = gate_of(*arguments)["failures"]
    return [
        (each["table"], each["metric"], each["key"] and each["key"].get("name", "file")) for each in found
    ]


def as_last_released(path, folder):
    """Store a binary's Run without what the last release did not measure."""
    run = optstat.read(path)
    new = ("file_bytes", "loaded_bytes", "bss_bytes", "variable_bytes", "embedded_data_bytes")
    tables = {name: run.tables[name].without(new) for name in ("function", "module")}
    registry = Registry(column for name, column in run.registry.items() if name not in new)
    meta = {name: value for name, value in run.meta.items() if name != "linked"}
    replace(run, meta=meta, registry=registry, tables=tables).save(folder)
    return folder


def test_the_parts_add_up_with_a_new_section_and_data_in_code():
    entry = Diff("base/app", "extra/app", "--table", "section").comparison["size"]
    assert entry["file_bytes"]["change"] == size("extra/app") - size("base/app")
    assert entry["flash_bytes"] is None
    for total in (entry["file_bytes"], entry["loaded_bytes"]):
        for figure in ("base", "head", "change"):
            assert sum(part[figure] for part in total["parts"].values()) == total[figure]
        # Only alignment can add to the code.
        assert total["parts"]["data"]["change"] == 4096 + 1024 and 0 <= total["parts"]["code"]["change"] < 64
    shown = cli("show", "extra/app", "--format", "json").json["runs"][0]["size"]["file_bytes"]
    assert shown["total"] == size("extra/app")
    assert shown["parts"] == {name: part["head"] for name, part in entry["file_bytes"]["parts"].items()}
    assert re.search(r"\.extra +\+4,096 +\+4,096 +added", cli("diff", "base/app", "extra/app").out)


def test_a_file_that_grew_leads_every_report_although_a_function_shrank():
    growth = f"{size('data/app') - size('base/app'):+,} B"
    assert cli("diff", "base/app", "data/app").out.splitlines()[1].startswith(f"File {growth}")
    text = cli("diff", "base/app", "data/app", "--top=10").out
    assert "1 improved" in text and text.splitlines()[1].startswith(f"File {growth}")
    assert re.search(r"table +app +\.bss → \.data", text) and "file_bytes" not in text
    assert cli("diff", "base/app", "data/app", "--format", "markdown").out.startswith(f"File **{growth}")
    assert growth in cli("diff", "base/app", "data/app", "--format", "html").out
    assert f"{size('data/app'):,}" in cli("diff", "base/app", "key/app", "data/app", "--rank").out
    assert "in file_bytes" in cli("diff", "base.o", "data.o", "--format", "markdown").out.splitlines()[0]


def test_a_new_file_counts_in_the_size_of_a_folder():
    shutil.copy("key/app", "text/tool")
    entry = Diff("base", "text", "--metric", "module.file_bytes").comparison["size"]
    assert (entry["head_modules"], entry["file_bytes"]["change"]) == (["app", "tool"], size("text/tool"))
    assert failures("diff", "base", "text", "--max-total", "file_bytes=1KiB") == [
        ("module", "file_bytes", None)
    ]
    assert gate_of("diff", "base", "text", "--max-each", "file_bytes=0")["reasons"]["one_sided"] == 1


def test_chosen_rows_are_not_passed_off_as_the_whole_file():
    assert Diff("base/app", "data/app", "--match", "a", "--table", "section").comparison["size"] is None
    assert cli("show", "base/app", "--match", "a", "--format", "json").json["runs"][0]["size"] is None


def test_the_sections_of_objects_are_listed_only_on_request():
    text = cli("diff", "base.o", "data.o").out
    assert ".data" not in text and f"bss_bytes -{ARRAY:,}" in text
    assert ".data" in cli("diff", "base.o", "data.o", "--table", "section").out
    text = cli("show", "base.o").out
    assert ".bss" not in text and "file_bytes" not in text and "--table section" in text
    assert ".bss" in cli("show", "base.o", "--table", "section").out
    assert ".bss" in cli("show", "base.o", "--match", "bss").out
    assert "unwind tables" in cli("show", "base/app").out


def test_no_change_is_said_only_of_what_was_compared():
    def notice(*arguments):
        return cli("diff", *arguments, "--format", "markdown").out.split("\n\n")[1].replace("**", "")

    assert notice("base/app", "base/app") == "No change."
    assert notice("base/app", "text/app") == "The contents of .rodata differ at the same size."
    assert "contents of data are not compared" in notice(as_last_released("base/app", "old"), "text/app")
    for payload in "AB":
        Path(payload).write_bytes(Path("base/app").read_bytes() + payload.encode() * 8)
    assert notice("A", "B") == "No change in size, but the contents of [padding] differ."
    for key in (1, 2):  # There is no decoder for MIPS.
        sh(
            f"clang --target=mips-none-elf -Os -xc -c -o {key}.o {write('k.c', f'int key() {{ return {key}; }}')}"
        )
    assert notice("1.o", "1.o") == "No change."
    assert notice("1.o", "2.o") == "The contents of .text differ at the same size."
    assert notice("1.o", "2.o", "--table", "function").startswith(
        "No change in the table function. The code of 1 function is not compared"
    )
    assert notice("base/app", "key/app", "--metric", "text_bytes") == (
        "No change in text_bytes. The contents of code and data are not compared."
    )
    assert notice("base/app", "data/app", "--metric", "code_bytes", "--match", "^key").startswith(
        "No change in code_bytes for the rows that match."
    )


def test_the_same_size_with_other_code_is_listed_outside_rows():
    diff = Diff("base/app", "key/app")
    key_size = int(re.search(r"(\w+) T key", sh("nm -S key/app"))[1], 16)
    assert diff.comparison["other_code"] == [
        {
            "table": "function",
            "key": {"module": "app", "name": "key"},
            "metric": "code_bytes",
            "value": key_size,
        }
    ]
    assert diff.comparison["rows"] == []
    assert re.search(r"Same size, other code\n.*\n  key ", cli("diff", "base/app", "key/app").out)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--max-total *_bytes=1KiB", [("module", "file_bytes", None)]),
        ("--max-total file_bytes=1KiB --table function", [("module", "file_bytes", None)]),
        ("--max-total file_bytes=1KiB --by module", [("module", "file_bytes", None)]),
        ("--max-total file_bytes=1KiB --by namespace", [("module", "file_bytes", None)]),
        ("--max-each file_bytes=1KiB", [("module", "file_bytes", "file")]),
        ("--max-value file_bytes=64KiB", [("module", "file_bytes", None)]),
        ("--max-each section.file_bytes=1KiB", [("section", "file_bytes", ".data")]),
        ("--max-each file_bytes=1KiB --table section", [("section", "file_bytes", ".data")]),
        (r"--max-total file_bytes=1KiB --match ^\.data", [("section", "file_bytes", None)]),
        ("--max-total loaded_bytes=1KiB --max-total variable_bytes=0 --strict", []),
    ],
)
def test_one_growth_fails_a_gate_once(options, expected):
    assert failures("diff", "base/app", "data/app", *options.split()) == expected


def test_a_pattern_lets_data_become_zeroed():
    assert failures("diff", "data/app", "base/app", "--max-total", "*_bytes=1KiB") == []
    assert failures("diff", "data/app", "base/app", "--max-total", "bss_bytes=1KiB")


def test_a_rule_in_a_file_can_exempt_a_section_or_a_file():
    for pattern, head in ((r"^\.data", "data"), ("^tool$", "text")):
        shutil.copy("key/app", "text/tool")
        write("rules.toml", f"[[gate]]\nexcept = '{pattern}'\nmax-total = {{ file_bytes = '8KiB' }}")
        assert failures("diff", "base", head, "--config", "rules.toml") == []
        assert failures("diff", "base", head, "--max-total", "file_bytes=8KiB")


def test_a_pattern_holds_only_the_loaded_sections_of_an_object():
    source = write("g.c", "int f(void) { return 1; }")
    sh(
        f"gcc -g -c {source} -o short.o && gcc -g -fdebug-prefix-map={Path.cwd()}=/{'x' * 300} -c {source} -o long.o"
    )
    assert failures("diff", "short.o", "long.o", "--max-total", "*_bytes=0", "--strict") == []
    assert failures("diff", "short.o", "long.o", "--max-total", "file_bytes=0")
    assert failures("diff", "base.o", "data.o", "--max-total", "*_bytes=1KiB") == [
        ("module", "file_bytes", None)
    ]
    assert failures("diff", "short.o", "long.o", "--max-total", "variable_bytes=0", "--strict") == []


def test_a_gate_does_not_vouch_for_sizes_that_it_lacks():
    old = as_last_released("base/app", "old")
    cli("diff", old, "data/app", "--max-total", "file_bytes=1KiB").refuses("has no file_bytes")
    assert gate_of("diff", old, "data/app", "--max-total", "*_bytes=1KiB")["reasons"]["unmeasured"] == 1
    assert Diff(old, "data/app").comparison["size"] is None
    assert failures("diff", "base/app", "extra/app", "--max-total", "variable_bytes=1KiB")
    cli("show", "base/app", "--max-value", "flash_bytes=1MiB").refuses("only firmware")
    sh(
        "gcc -shared -s -fPIC -xc -o lib.so "
        + str(write("v.c", "int seen; static int hidden[9]; int *f() { return hidden; }"))
    )
    assert gate_of("diff", "lib.so", "lib.so", "--max-total", "variable_bytes=0")["reasons"]["unread"] == 1


def test_firmware_has_flash_and_ram():
    need("arm-none-eabi-gcc")
    script = "MEMORY { FLASH : ORIGIN = 0x8000000, LENGTH = 64K  RAM : ORIGIN = 0x20000000, LENGTH = 16K }"
    write(
        "m.ld", script + " SECTIONS { .text : { *(.text*) } > FLASH .data : { *(.data*) } > RAM AT> FLASH }"
    )
    write("fw.c", "volatile int v[N] = {1}; void _start(void) { for (;;) v[0]++; }")
    used = {}
    for count in (4, 400):
        link = f"arm-none-eabi-gcc -mcpu=cortex-m4 -Os -nostdlib -Tm.ld -DN={count} fw.c -o fw{count}.elf"
        printed = subprocess.run(
            f"{link} -Wl,--print-memory-usage", shell=True, capture_output=True, text=True
        )
        used[count] = [int(bytes) for bytes in re.findall(r": +(\d+) B", printed.stdout)]
    entry = Diff("fw4.elf", "fw400.elf").comparison["size"]
    assert [[entry[name][side] for name in ("flash_bytes", "ram_bytes")] for side in ("base", "head")] == [
        *used.values()
    ]
    assert re.search(r"RAM +\+1,584 B", cli("diff", "fw4.elf", "fw400.elf").out)
    assert failures("show", "fw400.elf", "--max-value", f"flash_bytes={used[400][0]}") == []
    assert failures("show", "fw400.elf", "--max-value", f"flash_bytes={used[400][0] - 1}")


def test_a_stripped_file_compares_with_a_side_that_has_no_code():
    sh("strip -o stripped base/app && ar rc empty.a")
    for sides in (("stripped", "empty.a"), ("empty.a", "stripped")):
        warnings = optstat.diff(*map(optstat.read, sides), metrics="file_bytes").warnings
        assert not any("strip both" in warning for warning in warnings)


def test_data_in_code_is_compared_as_the_side_that_knows_less_counts_it():
    def changes(base, head):
        comparison = optstat.diff(base, head, metrics=["text_bytes", "data_bytes"])
        assert any("compared as text_bytes" in warning for warning in comparison.warnings)
        return comparison, comparison.summary["net_change"].to_list()

    write("pad.s", '.section .relro_padding,"aw",@nobits\n.zero 96\n.section .note.GNU-stack,""\n')
    sh("gcc extra.o pad.s -o full && strip -o stripped full")
    full, stripped = optstat.read("full"), optstat.read("stripped")
    (text,), (whole,) = (run.table("module")["text_bytes"] for run in (full, stripped))
    assert whole == text + 1024
    assert changes(stripped, full)[1] == [0, 0]
    assert optstat.gate(changes(full, stripped)[0], max_total={"text_bytes": 0}).passed
    # The last release counted as a stripped file does, and took the padding for data.
    old = optstat.read(as_last_released("stripped", "old"))
    comparison, net = changes(old, full)
    assert net == [0, 96]  # This copy of its Run lacks the padding.
    assert optstat.gate(comparison, max_value={"text_bytes": text}, max_total={"text_bytes": 0}).passed
    assert optstat.history([old] * 3 + [full] * 3, metrics="text_bytes").changes.is_empty()


@pytest.mark.parametrize("inputs_of", ["{}/lib.a", "{}"])
def test_a_gate_holds_every_byte_of_an_archive(inputs_of):
    write("assets.bin", "x" * 5000)
    sh("ar rc base/lib.a base.o && ar rc key/lib.a base.o assets.bin")
    base, head = (optstat.read(inputs_of.format(side)) for side in ("base", "key"))
    is_folder = inputs_of == "{}"
    growth, whole = size("key/lib.a") - size("base/lib.a"), size("key/lib.a") + is_folder * size("key/app")
    comparison = optstat.diff(base, head, metrics="text_bytes")
    for gated, scope, limit in (
        (comparison, "max_total", growth),
        (comparison, "max_value", whole),
        (head, "max_value", whole),
    ):
        assert optstat.gate(gated, **{scope: {"file_bytes": limit}}, strict=True).passed
        assert not optstat.gate(gated, **{scope: {"file_bytes": limit - 1}}).passed
    assert not optstat.gate(comparison, max_each={"file_bytes": 4000}).passed
    both = optstat.gate(comparison, max_total={"file_bytes": growth, "text_bytes": 0})
    assert (both.judged, both.unjudged) == (2 + is_folder, 1)  # A row counts once under two rules.
    assert not any("[archive]" in name for name in head.table("module")["module"])


def test_the_size_of_linked_files_says_what_lies_beside_them():
    sh("ar rc base/lib.a base.o && ar rc key/lib.a data.o")
    old, new = size("base/lib.a"), size("key/lib.a")
    options = ("--metric", "module.file_bytes")
    text = cli("diff", "base", "key", *options, "--format", "markdown").out
    assert text.startswith(
        f"Linked file unchanged, loaded unchanged; objects and archives **{new - old:+,} B"
    )
    assert "Size of 1 linked file" in text and "not counted above: lib.a;" in text
    shown = cli("show", "key", "--format", "json").json["runs"][0]["size"]
    assert shown["unlinked_file_bytes"] == {"total": new}


def test_a_gate_on_the_size_of_files_needs_no_functions():
    sh("gcc -c -xassembler -o fill.o " + str(write("fill.s", ".text\n.fill 9000, 1, 0x90\n")))
    sh("gcc -s base.o fill.o -o filled")
    run = optstat.read("filled")
    assert optstat.gate(run, max_value={"file_bytes": "1MiB", "loaded_bytes": "1MiB"}, strict=True).passed
    assert not optstat.gate(run, max_value={"code_bytes": "1MiB"}, strict=True).passed
