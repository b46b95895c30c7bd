"""What tests/fuzz.py found. Each of these once ended in a traceback or in broken output."""

import struct

import pytest

from optstat import OptstatError

from fuzz import TARGETS, attempt, seeds
from samples import TEXTS, write_sample
from support import build, cli, need, write


@pytest.mark.parametrize("target", TARGETS)
def test_the_fuzzer_starts_from_valid_inputs(target, tmp_path):
    need("gcc", "clang")
    inputs = seeds(target, tmp_path)
    assert inputs
    for data in inputs:
        attempt(target, data, tmp_path)


@pytest.mark.parametrize(
    ("format", "text", "cause"),
    [
        ("superpmi", ",\n", "input:1"),
        ("choir", "\x1e", "holds no result"),
        ("csv", 'name,"*"\nk0,0 us\nk1,2.5 0\n', "'*' cannot name a column"),
        ("csv", "name,^a$\nk,1\n", "'^a$' cannot name a column"),
        ("superpmi", TEXTS["superpmi"](1, 0).replace("PerfScore", "name"), "'name' cannot name"),
    ],
    ids=lambda value: value[:12],
)
def test_text(format, text, cause):
    cli("show", write("input", text), f"--from={format}").refuses("input", cause)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"name": "function"', '"name": 0.5'),
        ('"function.parquet"', '"\\u0000"'),
        ('"kind": "sample"', '"kind": "x"'),
    ],
)
def test_manifests(old, new):
    manifest = write_sample("run", "run") / "manifest.json"
    write(manifest, manifest.read_text().replace(old, new))
    cli("show", "run").refuses("manifest.json", "damaged")


def test_relocations_without_symbols():
    path = build("a.c", "int g(void); int f(void) { return g() + 1; }")
    data = bytearray(path.read_bytes())
    start, count = struct.unpack_from("<Q12xH", data, 40)
    for header in range(start, start + 64 * count, 64):
        kind, place, size = struct.unpack_from("<4xI16xQQ", data, header)
        if kind == 2:
            struct.pack_into("<Q", data, header + 32, 0)
        for entry in range(place, place + size * (kind == 4), 24):
            struct.pack_into("<I", data, entry + 12, 0)
    path.write_bytes(data)
    cli("show", path).refuses("a.o", "no symbol table")


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("clang-remarks", "--- !Passed\nPass: inline\nName: Inlined\n...\n"),
        ("clang-remarks", "--- !Passed\nPass: inline\nName: Inlined\n[\n...\n"),
        ("gcc-remarks", ""),
        ("gcc-remarks", "[[], [0.5]]"),
        ("gcc-passes", f" TOTAL : {'9' * 45}.0 1k"),
        ("stamps", "\t1\tstart\t2\t\n" * 3),
        ("stamps", f"\t{'9' * 45} 0 0 0\tstart\t2 0 0 0\t\n" * 3),
    ],
    ids=range(7),
)
def test_what_a_compiler_writes(target, text, tmp_path):
    with pytest.raises(OptstatError, match=r"not readable|no table|no pass"):
        attempt(target, text.encode(), tmp_path)
