"""Warnings that the sides differ in their machine or their build."""

import json

import pytest

import optstat
from optstat.model.meta import meta_of

from support import cli, report, row, shared, write


def google(name: str, time: int = 100, **context: object) -> str:
    """Write a file of Google Benchmark with this `context`, an exact size and a time, and return its name."""
    entries = [{"name": "f", "real_time": time + repeat, "size": 8} for repeat in range(3)]
    write(
        name, json.dumps({"context": {"host_name": "one", "num_cpus": 4, **context}, "benchmarks": entries})
    )
    return name


def said(*arguments: object) -> str:
    """Return the warnings of a command."""
    return " ".join(cli(*arguments, "--format=json").json["warnings"])


@pytest.mark.parametrize(
    ("context", "words"),
    [
        ({"host_name": "two"}, "host one against two"),
        ({"num_cpus": 64}, "number of CPUs 4 against 64"),
        ({"caches": [{"type": "Unified", "level": 2, "size": 4096}]}, "L2 2 KiB against L2 4 KiB"),
    ],
)
def test_another_machine_is_named_unless_the_metrics_are_exact(
    context: dict[str, object], words: str
) -> None:
    """A size does not depend on the machine."""
    files = (
        google("a.json", caches=[{"type": "Unified", "level": 2, "size": 2048}]),
        google("b.json", **context),
    )
    assert words in said("diff", *files)
    assert "machines" not in said("diff", *files, "--metric=size")


def test_one_machine_is_not_taken_for_two() -> None:
    """Its clock rate and load change, and a fact may be missing or malformed."""
    files = (
        google("a.json", mhz_per_cpu=800, load_avg=[1]),
        google("b.json", mhz_per_cpu=4400, num_cpus=None, caches=7),
    )
    assert "machines" not in said("diff", *files)


def test_debug_libraries_are_named() -> None:
    """That holds for one side and for both."""
    debug, release = (
        google("a.json", library_build_type="debug"),
        google("b.json", library_build_type="release"),
    )
    assert "debug against release" in said("diff", debug, release)
    assert "both sides use a debug build" in said("diff", debug, debug)
    assert "all inputs use a debug build" in said("history", debug, debug)
    assert "debug" not in said("diff", release, release)


def test_pools_and_histories_name_their_machines() -> None:
    """A history says where the machine changes, and that a step lies there."""
    files = [
        google(f"{n}.json", (100, 200)[n > 4] + n % 2, host_name=("one", "two")[n > 4]) for n in range(10)
    ]
    assert "were measured on different machines (host one, two)" in said(
        "diff", files[0], files[9], "vs", *files[1:3]
    )
    assert "host one against two" in said("diff", *files[:2], "vs", *files[8:])
    assert "machines" not in said("diff", files[0], files[9], "vs", *files[1:3], "--metric=size")
    assert "host one, then two from input 5), and 1 step fell" in said("history", *files)
    assert "machines" not in said("history", *files[:5]) + said("history", *files, "--metric=size")


def test_another_target_matters_to_exact_metrics() -> None:
    """Go and LLVM IR both name theirs."""
    for arch, triple in (("amd64", "x86_64"), ("arm64", "aarch64")):
        write(f"{arch}.txt", f"goos: linux\ngoarch: {arch}\ncpu: {arch} CPU\nBenchmarkF 1 5 ns/op 8 B/op\n")
        write(f"{arch}.ll", f'target triple = "{triple}-linux"\ndefine void @f() {{\n  ret void\n}}\n')
    warnings = said("diff", "amd64.txt", "arm64.txt", "--metric=B/op")
    assert "target architecture amd64 against arm64" in warnings and "CPU" not in warnings
    assert "x86_64 against aarch64" in said("diff", "amd64.ll", "arm64.ll")


def test_systems_that_were_measured_together_may_differ() -> None:
    """The field `architectures` is that of binaries and of stored replays."""
    for name, measurement, arch in (("a", "1", "x86-64"), ("b", "1", "riscv"), ("c", "2", "riscv")):
        report(name, {"meta": {"measurement": measurement, "architectures": [arch]}}, row("f", size=1))
    assert not said("diff", "a", "b")
    assert "x86-64 against riscv" in said("diff", "a", "c")


@pytest.mark.parametrize(
    ("path", "facts"),
    [
        ("results/gbench/cxxgraph/base.json", {"host": "codespaces_8b3805", "library_build": "release"}),
        (
            "results/pytest-benchmark/cachew/0008_sqlite3-backend.json",
            {"cpu_count": "8", "runtime": "CPython 3.14.4"},
        ),
        ("results/nvbench/test_ref.json", {"gpu": "Quadro GP100 + Quadro GV100"}),
        ("counters/data/ncu/details_thousands.csv", {"gpu_arch": "sm_75"}),
        (
            "counters/data/compute/mi200_wide",
            {"host": "t007-002.hpcfund", "gpu_arch": "gfx90a", "gpu_units": "104"},
        ),
        ("counters/data/rocprofv3/gfx950/lds_conflict_counter_collection.csv", {"gpu_arch": "gfx950"}),
        ("counters/data/rocprofv3/json_no_counters/908_results.json.gz", {"gpu": "AMD Instinct MI350X"}),
    ],
)
def test_the_facts_of_real_files(path: str, facts: dict[str, str]) -> None:
    """The expected texts are in the files."""
    environment = meta_of(optstat.read(shared(path))).environment
    assert {name: texts[0] for name, texts in environment.items() if name in facts} == facts


def test_a_trace_names_the_gpu_that_it_used() -> None:
    """Another GPU of the machine does not count."""
    gpus = [{"id": 0, "name": "T4"}, {"id": 1, "name": "A100"}]
    for device in (0, 1):
        event = {"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 5, "args": {"device": device}}
        write(f"{device}.json", json.dumps({"deviceProperties": gpus, "traceEvents": [event]}))
    assert "GPU T4 against A100" in said("diff", "0.json", "1.json")
