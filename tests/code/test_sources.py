"""The source of each function and variable, from the debug information of every kind of file."""

import struct
from itertools import permutations
from pathlib import Path

import pytest

import optstat
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.debug import libdw
from optstat.code.debug.paths import SourceFile, source_names
from optstat.code.source import source_lines
from optstat.code.source.addr2line import Addr2line
from optstat.code.source.disassembly import CodeFile

from support import cli, sh, write

HEADER = """
static __attribute__((noinline)) int in_header(volatile int *p) { return p[1] * 3; }
static inline __attribute__((always_inline)) int inner(volatile int *p) { return p[4] * p[5]; }
static inline __attribute__((always_inline)) int outer(volatile int *p) { return inner(p) / p[6]; }
static volatile int header_data[7] = {2};
"""
UTIL = """
#include "../include/util.h"
int table[40] = {1};
__attribute__((noinline)) int starts_inlined(volatile int *p) { return outer(p); }
__attribute__((noinline)) int work(volatile int *p) { return in_header(p) + header_data[p[0]] + outer(p + 9); }
"""
MAIN = """
extern int table[];
int work(volatile int *), starts_inlined(volatile int *);
int main(int count, char **words) { static volatile int calls[9]; return work(table + count) + starts_inlined(calls + count); }
"""
IN_UTIL = {
    "starts_inlined": "lib/util.c",
    "work": "lib/util.c",
    "in_header": "include/util.h",
    "table": "lib/util.c",
    "header_data": "include/util.h",
}
IN_PROGRAM = IN_UTIL | {"main": "main.c", "calls": "main.c"}


@pytest.fixture
def project():
    write("include/util.h", HEADER)
    write("lib/util.c", UTIL)
    write("main.c", MAIN)


def sources(path, column="source", **options):
    """The sources that are known, by plain name: gcc's `calls.0` and clang's `main.calls` are `calls`."""
    run = optstat.read(path, **options)
    rows = [row for table in ("function", "variable") for row in run.table(table).to_dicts()]
    assert not [warning for warning in run.warnings if "source" in warning]
    return {
        row["name"].removeprefix("main.").partition(".")[0]: row[column] for row in rows if row.get(column)
    }


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5 -gz=zlib",
        "gcc -g -gz=zlib-gnu",
        "gcc -g -Wl,--compress-debug-sections=zstd",
        "gcc -g -flto",
        "gcc -gdwarf-4 -gsplit-dwarf",
        "gcc -g -gsplit-dwarf",
        "gcc -g -fdebug-prefix-map=$PWD=.",
        "clang -gdwarf-4",
        "clang -gdwarf-5 -ffunction-sections",
    ],
)
def test_a_program_names_the_file_of_each_definition_and_the_unit_that_it_was_compiled_in(project, compiler):
    sh(f"{compiler} -O2 main.c $PWD/lib/util.c -o app")
    assert sources("app") == IN_PROGRAM
    assert sources("app", "compile_unit") == {
        name: "lib/util.c" if name in IN_UTIL else "main.c" for name in IN_PROGRAM
    }


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc",
        "gcc -gdwarf-4 -gz -ffunction-sections -fdata-sections",
        "gcc -gsplit-dwarf",
        *(
            f"clang -ffunction-sections --target={target}"
            for target in (
                *("aarch64", "thumbv7m-none-eabi", "i386", "riscv64", "s390x", "wasm32"),
                *("arm64-apple-macos11", "x86_64-w64-mingw32"),
            )
        ),
    ],
)
def test_an_object_names_the_file_of_each_definition(project, compiler):
    sh(f"{compiler} -g -O2 -c lib/util.c -o util.o")
    assert sources("util.o") == IN_UTIL


def test_linked_webassembly_and_pe_files_name_the_files_of_their_functions(project):
    functions = {name: IN_UTIL[name] for name in ("starts_inlined", "work", "in_header")}
    sh("clang --target=wasm32 -g -O2 -nostdlib -Wl,--no-entry,--export-all lib/util.c -o util.wasm")
    assert sources("util.wasm").items() >= functions.items()
    sh("clang --target=x86_64-w64-mingw32 -g -O2 -c lib/util.c -o dwarf.o")
    sh("lld-link /debug:dwarf /entry:work /subsystem:console dwarf.o /out:dwarf.exe")
    assert sources("dwarf.exe") == IN_UTIL
    sh("clang --target=x86_64-windows-msvc -g -O2 -c lib/util.c -o util.obj")
    sh("lld-link /debug /entry:work /subsystem:console util.obj /out:app.exe")
    assert sources("app.exe") == functions
    assert set(sources("app.exe", "compile_unit").values()) == {"lib/util.c"}
    sh("mkdir elsewhere && mv app.pdb elsewhere/renamed.pdb")
    assert sources("app.exe", debug_files="elsewhere/renamed.pdb") == functions


def test_a_stripped_mach_o_file_gets_its_names_and_sources_from_its_dsym(project):
    link = "lld -flavor darwin -arch arm64 -platform_version macos 11 11 -e _work"
    for name, level in (("app", "-O2"), ("other", "-O0")):
        sh(f"clang --target=arm64-apple-macos11 -g {level} -c lib/util.c -o {name}.o")
        sh(f"{link} {name}.o -o {name} && dsymutil {name} && llvm-strip {name}")
    assert sources("app") == IN_UTIL
    sh("mv app.dSYM moved.dSYM")
    assert sources("app", debug_files=["other.dSYM", "moved.dSYM"]) == IN_UTIL
    cli("show", "app", "--debug-file", "other.dSYM").refuses("another build", "UUID")


def test_a_function_that_a_system_header_declares_is_in_the_file_that_defines_it():
    write("system/api.h", "int api(int);")
    write("api.c", "#include <api.h>\nint api(int x) { return x * 3; }\n")
    sh("gcc -g -O2 -isystem system -c api.c")
    assert sources("api.o") == {"api": "api.c"}


def test_assembly_and_variables_without_an_address_have_sources():
    write("a.s", ".text\n.globl by_hand\nby_hand: nop\n ret\n.section .note.GNU-stack\n")
    write(
        "t.c",
        "__thread int per_thread[3] = {1};\nint tentative[5];\nint main(void) { return per_thread[0]; }\n",
    )
    sh("gcc -g -fcommon -c t.c && gcc -g a.s t.o -o app")
    in_c = dict.fromkeys(("per_thread", "tentative", "main"), "t.c")
    assert sources("t.o") == in_c
    assert sources("app") == in_c | {"by_hand": "a.s"}


def test_discarded_code_does_not_claim_the_live_code_at_address_zero():
    write(
        "dead.c",
        "int dead(volatile int *p) { return p[0] + 2; }\nint kept(volatile int *p) { return p[1] * p[2]; }\n",
    )
    write("live.c", "int kept(volatile int *);\nint live(volatile int *p) { return kept(p) + 2; }\n")
    write(
        "zero.ld",
        "ENTRY(live) SECTIONS { .text 0 : { *(.text.live) *(.text*) } /DISCARD/ : { *(.ARM.exidx*) } }",
    )
    compile = "clang --target=thumbv7m-none-eabi -Os -ffunction-sections -c"
    sh(f"{compile} -g dead.c live.c && {compile} live.c -o plain.o")
    sh(
        "ld.lld --gc-sections -T zero.ld dead.o live.o -o app && ld.lld --gc-sections -T zero.ld dead.o plain.o -o half"
    )
    assert "00000000 T live" in sh("llvm-nm app").replace("00000001", "00000000")
    assert sources("app") == {"live": "live.c", "kept": "dead.c"}
    assert sources("half") == {"kept": "dead.c"}


def test_folded_functions_go_by_the_name_of_their_row():
    for name in ("zebra", "ant"):
        write(f"{name}.c", f"int {name}(volatile int *p) {{ return p[1] * p[2]; }}\n")
    sh("gcc -g -O2 -ffunction-sections -c zebra.c ant.c && ld.gold --icf=all -e ant zebra.o ant.o -o app")
    assert sources("app") == {"ant": "ant.c"}


def test_split_dwarf_without_its_dwo_files_still_places_functions_and_says_so(project):
    sh("gcc -g -gsplit-dwarf -O2 main.c lib/util.c -o app && rm *.dwo")
    run = optstat.read("app")
    found = dict(run.table("function").select("name", "source").drop_nulls().rows())
    assert found == {name: IN_PROGRAM[name] for name in ("main", "work", "starts_inlined", "in_header")}
    assert any(".dwo file of 2 units" in warning for warning in run.warnings)
    write("app.dwp", "")
    assert any("app.dwp is not read" in warning for warning in optstat.read("app").warnings)


def test_split_dwarf_is_found_beside_a_program_that_was_moved(project):
    sh("gcc -g -gsplit-dwarf -O2 main.c lib/util.c -o app && mkdir moved && mv app *.dwo moved")
    assert sources("moved/app") == IN_PROGRAM


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_functions_add_up_to_all_code_and_agree_with_llvm_symbolizer(project, compiler):
    sh(f"{compiler} -g -O2 main.c lib/util.c -o app")
    assert "inlined" not in optstat.read("app").tables
    run = optstat.read("app", tables=["*"])
    inlined = {row["name"]: row for row in run.table("inlined").to_dicts()}
    assert sum(row["code_bytes"] for row in inlined.values()) == run.table("function")["code_bytes"].sum()
    symbols = [
        line.split() for line in sh("nm -S app").splitlines() if line.endswith((" work", " starts_inlined"))
    ]
    addresses = [hex(int(start, 16) + at) for start, size, *_ in symbols for at in range(int(size, 16))]
    innermost = [
        answer.split("\n")[0] for answer in sh(f"llvm-symbolizer -e app {' '.join(addresses)}").split("\n\n")
    ]
    for name in ("inner", "outer"):
        row = inlined[name]
        assert (row["code_bytes"], row["inlined_calls"], row["source"]) == (
            innermost.count(name),
            2,
            "include/util.h",
        )
    assert set(inlined) == {"inner", "outer", "[not inlined]", "[no debug information]"}


def test_inlined_functions_without_a_symbol_are_told_apart_by_their_scopes_and_copies_count_once():
    shared = """
    #define INLINE inline __attribute__((always_inline))
    namespace { struct Left { static INLINE int get(volatile int *p) { return p[1] * p[2]; } }; }
    namespace { struct Right { static INLINE int get(volatile int *p) { return p[3] / p[4]; } }; }
    inline __attribute__((noinline)) int both(volatile int *p) { return Left::get(p) + Right::get(p); }
    """
    for name in "ab":
        write(f"{name}.cpp", f"{shared} int {name}(int *p) {{ return both(p) + 1; }}")
    sh("g++ -g -O2 -c a.cpp b.cpp && mkdir objects && mv a.o b.o objects")
    run = optstat.read("objects", tables=["*"])
    inlined = run.table("inlined")
    assert inlined.filter(inlined["inlined_calls"] > 0).select("module", "name", "inlined_calls").rows() == [
        ("a.o", f"(anonymous namespace)::{name}::get", 1) for name in ("Left", "Right")
    ]
    assert inlined["code_bytes"].sum() == run.table("function")["code_bytes"].sum()


def test_the_lines_of_all_functions_of_a_program_come_from_one_process(project, monkeypatch):
    sh("gcc -g -O0 main.c lib/util.c -o app")
    started = []
    monkeypatch.setattr(source_lines, "Addr2line", lambda *given: started.append(given) or Addr2line(*given))
    monkeypatch.setattr(source_lines, "_MOST_WITH_PROCESSES", 1)
    monkeypatch.setattr(source_lines, "_WITH_PROCESSES", {})
    files = [CodeFile(memoryview(Path("app").read_bytes())) for _ in range(2)]
    places = list(map(source_lines.Places, files))
    for index, name, first_line, processes in [
        (0, "work", ("util.c", 5), 1),
        (0, "main", ("main.c", 4), 1),
        (1, "main", ("main.c", 4), 2),
        (0, "starts_inlined", ("util.c", 4), 3),  # The other file has taken its place.
    ]:
        places[index].locate(function := files[index].function(name))
        _, path, line = function.instructions[0].place[0]
        assert ((Path(path).name, line), len(started)) == (first_line, processes)


def overwrite(path, section, offset, content):
    data = bytearray(Path(path).read_bytes())
    (header,) = (each for each in ElfFile(memoryview(bytes(data))).sections if each.name == section)
    data[header.offset + offset : header.offset + offset + len(content)] = content
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    ("flags", "section", "offset", "content"),
    [
        ("", ".debug_info", 0, b"\xff" * 40),
        ("", ".debug_info", 0, bytes(40)),
        ("", ".debug_info", 12, b"\x7f" * 60),
        ("", ".debug_abbrev", 0, bytes(40)),
        ("", ".debug_line", 0, b"\xfe" * 40),
        ("-gz", ".debug_info", 30, b"\xff" * 20),
        ("-gz", ".debug_info", 8, struct.pack("<Q", 1 << 50)),
        ("-c", ".rela.debug_info", 0, b"\xff" * 8),
    ],
)
def test_damaged_debug_information_costs_the_sources_and_not_the_sizes(
    project, flags, section, offset, content
):
    sh(f"gcc -g -O2 -fPIC -shared {flags} lib/util.c -o file")
    sound = optstat.read("file").table("function")
    overwrite("file", section, offset, content)
    run = optstat.read("file")
    assert run.table("function").equals(sound.drop("source", "compile_unit", strict=False))
    assert any("no sources, since the debug information is damaged" in warning for warning in run.warnings)
    cli("show", "file", "--by", "source").refuses("cannot be grouped by source", "damaged")


def test_without_libdw_there_are_sizes_and_a_line_on_how_to_install_it(project, monkeypatch):
    sh("gcc -g -O2 -c lib/util.c")
    monkeypatch.setattr(libdw, "_LIBRARY_NAMES", ("libdw-that-is-not-installed.so",))
    libdw.library.cache_clear()
    run = optstat.read("util.o")
    assert run.table("function").height == 3
    assert any("apt install libdw1" in warning for warning in run.warnings)


@pytest.mark.parametrize(
    ("path", "directory", "main_file", "name"),
    [
        ("/home/me/app/./src/../x.h", "/home/me/app", "src/x.c", "x.h"),
        ("/src/include/x.h", "/src/build", "/src/x.c", "../include/x.h"),
        ("../include/x.h", "/src/lib", "x.c", "../include/x.h"),
        ("/usr/bin/../include/stdio.h", "/home/me/app", "x.c", "/usr/include/stdio.h"),
        ("/usr/include/stdio.h", "/usr/src/app", "x.c", "/usr/include/stdio.h"),
        ("./malloc/arena.c", "./malloc", "malloc.c", "arena.c"),
        ("/usr/include/stdio.h", ".", "x.c", "/usr/include/stdio.h"),
        ("C:\\app/C:\\app\\src\\x.c", "C:\\app", "src\\x.c", "src/x.c"),
        (f"/rustc/{'5a' * 20}/library/core/src/fmt.rs", "/app", "main.rs", "library/core/src/fmt.rs"),
        (
            "src/lib.rs",
            f"/u/.cargo/registry/src/index.crates.io-{'1b' * 8}/log-0.4.2",
            "src/lib.rs",
            "log-0.4.2/src/lib.rs",
        ),
    ],
)
def test_a_file_is_named_the_same_in_any_checkout(path, directory, main_file, name):
    assert list(source_names([SourceFile(path, directory, main_file)]).values()) == [name]


def test_units_of_several_folders_give_each_file_one_name_whatever_their_order():
    expected = {
        ("util.c", "/p/q/app"): "app/util.c",
        ("util.c", "/p/q/lib"): "lib/util.c",
        ("util.c", "/p/q"): "util.c",
        ("../lib/x.h", "/p/q/app"): "x.h",
        ("x.h", "/p/q/lib"): "x.h",
    }
    for order in permutations(expected):
        names = source_names(SourceFile(path, directory, "util.c") for path, directory in order)
        assert {file[:2]: name for file, name in names.items()} == expected


def test_a_header_has_one_name_whichever_units_use_it_and_inlined_files_change_no_name():
    directories = ["/p/q/app/cli", "/p/q/lib"]
    uses = [
        SourceFile("../../inc/u.h", directories[0], "m.c"),
        SourceFile("../inc/u.h", directories[1], "l.c"),
    ]
    for files in (uses, uses[:1], uses[1:]):
        assert set(source_names(files, directories).values()) == {"../inc/u.h"}
    defining, inlined = (SourceFile("u.h", directory, "m.c") for directory in directories)
    assert source_names([defining], directories, further=[inlined]) == {defining: "u.h", inlined: "lib/u.h"}


def test_the_order_of_linking_changes_no_source():
    for name in "ab":
        write(f"{name}/util.c", f"int {name}(int x) {{ return x + 1; }}")
        sh(f"env -C {name} gcc -g -c util.c")
    sh("ld -shared a/util.o b/util.o -o ab.so && ld -shared b/util.o a/util.o -o ba.so")
    assert sources("ab.so") == sources("ba.so") == {"a": "a/util.c", "b": "b/util.c"}


def test_with_only_line_tables_code_is_not_inlined_and_a_shared_function_is_of_the_unit_that_kept_it():
    for name in "ab":
        write(f"{name}.cc", f"inline int both(int x) {{ return x * 3; }} int {name}() {{ return both(2); }}")
    sh("clang++ -gline-tables-only -fPIC -c a.cc b.cc && ld.bfd -shared a.o b.o -o x.so")
    assert sources("x.so", "compile_unit") == {"_Z1av": "a.cc", "_Z4bothi": "a.cc", "_Z1bv": "b.cc"}
    assert optstat.read("x.so", tables=["*"]).table("inlined")["name"].to_list() == ["[not inlined]"]


def test_damage_that_leaves_dwarf_well_formed_loses_no_source_in_silence(project):
    sh("clang -gdwarf-5 -O2 -ffunction-sections -fPIC -shared lib/util.c -o file && cp file blank")
    file = ElfFile(memoryview(Path("file").read_bytes()))
    addresses = bytes(file.contents(next(each for each in file.sections if each.name == ".debug_addr")))
    (start,) = (int(line[:16], 16) for line in sh("nm file").splitlines() if line.endswith(" T work"))
    overwrite("file", ".debug_addr", addresses.index(struct.pack("<Q", start)), struct.pack("<Q", 1 << 40))
    assert any("seems damaged" in each and each.endswith(": work") for each in optstat.read("file").warnings)
    overwrite("blank", ".debug_rnglists", 0, bytes(12))
    assert any("damaged: .debug_rnglists" in each for each in optstat.read("blank").warnings)
