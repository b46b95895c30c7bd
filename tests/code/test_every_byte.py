"""Sections, variables and the sizes of whole files, against binutils and the linker."""

import re
import shutil
import struct
import sys
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import optstat
from optstat.code.ranges.range_map import NO_LABEL, RangeMap

from support import build, cli, has, need, sh, write

PROGRAM = """
const char greeting[40] = "hello";
int counts[100] = {1}, zeros[5000];
extern int same_counts[100] __attribute__((alias("counts")));
static volatile short hidden[3] = {1};
__thread long per_thread[7], first_per_thread = 1;
int main(int n, char **v) { return greeting[n] + counts[n] + zeros[n] + hidden[n] + per_thread[n] + first_per_thread; }
"""


def rows_of(path, table):
    return {row["name"]: row for row in optstat.read(path).table(table).to_dicts()}


def module_of(path):
    (row,) = optstat.read(path).table("module").to_dicts()
    return row


def readelf_sections(path):
    """The type, size and flags of each section that has any bytes."""
    lines = re.findall(r"\] (\S+) +(\w+) +\w{8,} \w+ (\w+) \w\w +([A-Za-z]*) +\d", sh(f"readelf -SW {path}"))
    return {name: (kind, int(size, 16), flags) for name, kind, size, flags in lines if int(size, 16)}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-5, 40), st.integers(-2, 15), st.integers(0, 3)), max_size=8))
def test_a_range_map_gives_each_byte_to_the_first_range_that_holds_it(ranges):
    labels = {}
    for start, size, label in reversed(ranges):
        labels |= dict.fromkeys(range(start, start + size), label)
    found = RangeMap.of([r[0] for r in ranges], [r[0] + r[1] for r in ranges], [r[2] for r in ranges])
    points = list(range(-8, 60))
    assert found.label_at(points).tolist() == [labels.get(point, NO_LABEL) for point in points]
    assert found.sizes(4).tolist() == [list(labels.values()).count(label) for label in range(4)]
    assert found.covered(points, [point + 7 for point in points]).tolist() == [
        sum(byte in labels for byte in range(point, point + 7)) for point in points
    ]


@pytest.mark.parametrize("compiler", ["gcc -c", "gcc", "gcc -static", "clang -fuse-ld=lld -shared -fPIC"])
def test_sections_are_readelfs_and_add_up_to_the_file(compiler):
    sh(f"{compiler} -O1 -g {write('p.c', PROGRAM)} -o p")
    rows, module = rows_of("p", "section"), module_of("p")
    expected = readelf_sections("p")
    assert {name: row["file_bytes"] for name, row in rows.items() if name[0] != "["} == {
        name: 0 if kind == "NOBITS" else size
        for name, (kind, size, _) in expected.items()
        if name != ".tbss" or compiler == "gcc -c"
    }
    assert sum(row["file_bytes"] for row in rows.values()) == module["file_bytes"] == Path("p").stat().st_size
    loads = re.findall(r"LOAD +\S+ \S+ \S+ \S+ (\S+)", sh("readelf -lW p"))
    allocated = [size for _, size, flags in expected.values() if "A" in flags]
    loaded = sum(int(size, 16) for size in loads) if loads else sum(allocated)
    assert sum(row["loaded_bytes"] for row in rows.values()) == module["loaded_bytes"] == loaded
    assert module["bss_bytes"] == int(sh("size p").split()[8])
    assert not {"flash_bytes", "ram_bytes"} & set(module)
    kinds = {
        ".text": "code",
        ".rodata": "data",
        ".bss": "data",
        ".eh_frame": "unwind",
        ".debug_info": "debug",
    }
    assert {name: rows[name]["kind"] for name in [*kinds, ".symtab"]} == kinds | {".symtab": "other"}


def test_appended_bytes_are_padding():
    sh(f"gcc {write('p.c', PROGRAM)} -o p")
    Path("longer").write_bytes(Path("p").read_bytes() + b"x" * 1000)
    before, after = (rows_of(path, "section")["[padding]"] for path in ("p", "longer"))
    has(after, file_bytes=before["file_bytes"] + 1000, loaded_bytes=before["loaded_bytes"])


@pytest.mark.parametrize("flags", ["-c", "-c -fcommon", ""])
def test_variables_have_their_sizes_and_sections_and_aliases_count_once(flags):
    sh(f"gcc -O1 {flags} {write('p.c', PROGRAM)} -o p")
    rows = rows_of("p", "variable")
    expected = {
        "greeting": (40, ".rodata"),
        "counts": (400, ".data"),
        "zeros": (20000, "COMMON" if "common" in flags else ".bss"),
        "hidden": (6, ".data"),
        "per_thread": (56, ".tbss"),
        "first_per_thread": (8, ".tdata"),
    }
    assert {name: (rows[name]["variable_bytes"], rows[name]["section"]) for name in expected} == expected
    assert rows["counts"]["aliases"] == "same_counts" and "same_counts" not in rows
    assert (rows["hidden"]["linkage"], rows["counts"]["linkage"]) == ("local", "global")


def test_statics_of_one_name_stay_apart_and_a_comdat_variable_counts_once():
    for name, size in ("a", 10), ("b", 30):
        source = f"inline char shared[64]; static volatile char own[{size}]; int {name}(int n) {{ return own[n] + shared[n]; }}"
        build(f"objects/{name}.cpp", source, "g++ -O1 -fPIC")
    sh("g++ -shared objects/a.o objects/b.o -o both.so")
    for path, suffix in ("objects", "o"), ("both.so", "cpp"):
        table = optstat.read(path).table("variable")
        own = table.filter(demangled="own").select("module", "variable_bytes").sort("module")
        assert own.rows() == [(f"a.{suffix}", 10), (f"b.{suffix}", 30)]
        assert table.filter(name="shared")["variable_bytes"].to_list() == [64]


@pytest.mark.parametrize("members", ["", "a.o b.o", "a.o notes.txt"])
def test_the_sections_of_an_archive_add_up_to_its_size(members):
    build("a.c", PROGRAM), build("b.c", "int b(void) { return 1; }"), write("notes.txt", "seven b")
    sh(f"ar rc lib.a {members}")
    run = optstat.read("lib.a")
    assert run.table("section")["file_bytes"].sum() == Path("lib.a").stat().st_size
    assert run.table("module")["module"].to_list() == members.split()
    skipped = run.table("section").filter(name="[skipped members]")["file_bytes"]
    assert skipped.to_list() == ([7] if "notes" in members else [])


def test_a_file_without_a_table_of_sections_is_measured_by_its_segments():
    need("llvm-objcopy")
    sh(f"gcc {write('p.c', PROGRAM)} -o p && llvm-objcopy --strip-sections p bare")
    has(
        module_of("bare"), file_bytes=Path("bare").stat().st_size, loaded_bytes=module_of("p")["loaded_bytes"]
    )
    assert rows_of("bare", "section") and "no table of sections" in cli("show", "bare").err


def test_a_section_past_the_end_of_the_file_is_refused():
    data = bytearray(build("a.c", PROGRAM).read_bytes())
    index = int(re.search(r"\[ *(\d+)\] \.comment", sh("readelf -SW a.o"))[1])
    struct.pack_into("<Q", data, struct.unpack_from("<Q", data, 40)[0] + 64 * index + 32, 10**6)
    Path("a.o").write_bytes(data)
    cli("show", "a.o").refuses("a.o", "section '.comment'", "truncated or damaged")


FIRMWARE = """
void start(void);
__attribute__((section(".vectors"), used)) void (*const vectors[7])(void) = {start};
const int table[301] = {1, 2};
#ifdef DATA
volatile char values[37] = {1};
__attribute__((section(".fast"))) volatile int fast[9] = {1};
__attribute__((section(".ramfunc"), noinline)) void in_ram(void) { values[fast[0]]++; }
#endif
__attribute__((aligned(64))) volatile int zeros[50];
void start(void) {
#ifdef DATA
  in_ram();
#endif
  for (;;) zeros[0] = table[zeros[1]] + "some text"[zeros[2]];
}
"""
SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = %s, LENGTH = 512K  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 64K
         FAST (rw) : ORIGIN = 0x10000000, LENGTH = 8K }
ENTRY(start)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .text : ALIGN(256) { *(.text*) constants_start = .; *(.rodata*) } > FLASH
  .ARM : { *(.ARM.exidx*) } > FLASH
  .settings (NOLOAD) : { . += 100; } > FLASH
  .data : { *(.ramfunc*) *(.data*) } > RAM AT > FLASH
  .fast : { *(.fast*) } > FAST AT > FLASH
  .bss : { *(.bss*) } > RAM
  .stack (NOLOAD) : ALIGN(8) { . += 1024; } > RAM
}
"""


def link_firmware(origin="0x08000000", flags="-DDATA"):
    """Build fw.elf, and return the bytes of each memory region that the linker says are used."""
    write("fw.ld", SCRIPT % origin), write("fw.c", FIRMWARE)
    usage = sh(
        f"arm-none-eabi-gcc -mcpu=cortex-m4 -Os -nostdlib {flags} fw.c -T fw.ld -Wl,--print-memory-usage -o fw.elf"
    )
    units = {"B": 1, "KB": 1024, "GB": 1024**3}
    return {name: int(used) * units[unit] for name, used, unit in re.findall(r"(\w+): +(\d+) (\w+)", usage)}


@pytest.mark.parametrize("flags", ["-DDATA", "-DDATA -s", ""])
@pytest.mark.parametrize("origin", ["0", "0x08004000"])
def test_flash_and_ram_are_the_linkers(origin, flags):
    used = link_firmware(origin, flags)
    has(module_of("fw.elf"), flash_bytes=used["FLASH"], ram_bytes=used["RAM"] + used["FAST"])


def test_data_in_an_executable_section_is_data():
    link_firmware()
    run = optstat.read("fw.elf")
    code = rows_of("fw.elf", "function")
    assert set(code) == {"start", "in_ram", "__in_ram_veneer"}
    sizes = {name: size for name, (_, size, _) in readelf_sections("fw.elf").items()}
    functions = {".text": ("start", "__in_ram_veneer"), ".data": ("in_ram",)}
    embedded = dict(run.table("section").filter(kind="code").select("name", "embedded_data_bytes").rows())
    assert embedded == {
        name: sizes[name] - sum(code[each]["code_bytes"] for each in held) for name, held in functions.items()
    }
    data = sum(sizes[name] for name in (".vectors", ".settings", ".fast", ".bss", ".stack"))
    text = run.table("function")["code_bytes"].sum()
    has(module_of("fw.elf"), text_bytes=text, unattributed_bytes=0, data_bytes=data + sum(embedded.values()))
    has(rows_of("fw.elf", "variable")["table"], variable_bytes=1204, section=".text")


def test_the_sections_of_real_programs_add_up():
    for path in map(Path, (shutil.which("ls"), sh("gcc -print-file-name=libm.so.6").strip())):
        sizes = optstat.read(path).table("section").select(pl.col("file_bytes").sum())
        assert sizes.item() == path.stat().st_size


def test_a_program_in_one_writable_segment_is_no_firmware():
    source = write(
        "n.c", "int values[50] = {1}; void _start(void) { for (;;) ((volatile int *)values)[1]++; }"
    )
    sh(f"gcc -O1 -static -nostdlib -Wl,-N {source} -o one")
    assert "flash_bytes" not in module_of("one")


def test_the_padding_that_lld_puts_after_read_only_data_is_no_data():
    sh(
        f"{sys.executable} -m ziglang clang -O1 -fPIC -c {write('z.c', 'char zeros[100]; char *f(void) { return zeros; }')}"
    )
    sh(f"{sys.executable} -m ziglang ld.lld -shared z.o -o z.so")
    assert rows_of("z.so", "section")[".relro_padding"]["kind"] == "other"
    has(module_of("z.so"), data_bytes=100, bss_bytes=100)
