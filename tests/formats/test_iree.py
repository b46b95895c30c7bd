import json
import random
import re
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import optstat
from optstat.formats.iree import container, groups

from bundles import LAYOUTS, NONE, bundle, fields_of, function, item, kernels, real_statistics, record
from support import Diff, cli, data_file, has

SAMPLES = (
    "cpu_matmul_sync",
    "cpu_mlp_task_a",
    "cpu_mlp_task_b",
    "cpu_loop_dropped",
    "synthetic_two_gpus",
    "synthetic_edge_cases",
)


def sample(name, suffix="ireeprof"):
    return data_file(f"iree/{name}.{suffix}")


def kernel_rows(*arguments):
    return {
        line["name"]: line
        for line in cli("profile", *arguments, "--format", "jsonl").lines
        if line["table"] == "dispatch"
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_both_formats_equal_the_real_tools_also_from_a_stored_run(name):
    assert cli("show", sample(name), "-o", "run").status == 0
    for source in (sample(name), "run"):
        for format, suffix in (("iree-jsonl", "jsonl"), ("iree-text", "txt")):
            assert (
                cli("profile", source, "--format", format).raw
                == sample(name, f"expected.{suffix}").read_bytes()
            )


def random_bundle(chance):
    rarely_huge = chance.choice([0, 0, 0.02, 0.2])

    def number(name, code):
        least, most = {"I": (0, NONE), "Q": (0, 2**64 - 1), "q": (-(2**63), 2**63 - 1)}[code]
        if name in ("device", "queue", "function", "index", "executable", "buffer"):
            return chance.choice([0, 1, 1, 1, 2, most])
        if name == "flags":
            return chance.choice([3, 3, 3, 9, 11, 11, chance.randrange(32)])
        if chance.random() < rarely_huge:
            return chance.choice([least, most, most // 2 + 1, chance.randint(least, most)])
        return (
            chance.randrange(14)
            if name == "type"
            else chance.choice([0, chance.randrange(2000), chance.randrange(min(most, 10**10))])
        )

    def random_record():
        family = chance.choice([*LAYOUTS, *LAYOUTS, "executable-functions", "counters", "queue-event"])
        if family in LAYOUTS:
            parts = [
                item(family, **{n: number(n, code) for n, (_, code) in fields_of(family).items()})
                for _ in range(chance.choice([0, 1, 3, 20]))
            ]
        else:
            names = (b"", b"plain", b'q"\\\t\x01\x7f\xff', b"a\0b", "µ\u2028".encode())
            parts = [
                function(
                    number("executable", "Q"),
                    number("function", "I"),
                    chance.choice(names),
                    chance.choice([0, 5]),
                )
                for _ in range(4)
            ]
        dropped = number("dropped", "Q") * (chance.random() < 0.2)
        options = {
            "kind": chance.choice([2] * 9 + [1, 3, 7]),
            "extra": chance.choice([0, 0, 9]),
            "name": b"x" * chance.randrange(4),
        }
        return record(
            family,
            b"".join(parts),
            device=number("device", "I"),
            queue=number("queue", "I"),
            dropped=dropped,
            **options,
        )

    records = [random_record() for _ in range(chance.randrange(25))]
    data = bytearray(
        bundle(
            records, minor=chance.randrange(9), is_finished=chance.random() < 0.7, extra=chance.choice([0, 3])
        )
    )
    match chance.randrange(8):
        case 0:
            del data[chance.randrange(len(data)) :]
        case 1:
            data += chance.randbytes(chance.randrange(200))
        case 2:
            data[chance.randrange(len(data))] = chance.randrange(256)
        case 3 if records:
            index = chance.randrange(len(records))
            start = len(data) - sum(map(len, records[index:]))
            data[start + chance.choice([0, 1, 7, 8, 15, 56, 60, 63, 64, 100, 102])] ^= 1 << chance.randrange(
                8
            )
    return data


@pytest.mark.parametrize("window", [container.WINDOW_BYTES, 1000])
def test_random_bundles_give_the_real_tools_bytes_or_both_refuse(window, monkeypatch):
    monkeypatch.setattr(container, "WINDOW_BYTES", window)
    if window == 1000:
        monkeypatch.setattr(groups, "_SLOTS_PER_GROUP", 2)
    monkeypatch.setattr(groups, "_LONG_CHUNK", window // 500)
    refused = 0
    for seed in range(window, window + 200):
        Path("b.ireeprof").write_bytes(random_bundle(random.Random(seed)))
        for format in ("jsonl", "text"):
            expected, found = (
                real_statistics("b.ireeprof", format),
                cli("profile", "b.ireeprof", "--format", f"iree-{format}"),
            )
            if expected is None:
                found.refuses("b.ireeprof", "empty" if not Path("b.ireeprof").stat().st_size else "offset")
            else:
                assert found.raw == expected, seed
        refused += expected is None
        if expected and seed % 5 == 0:
            assert (
                cli("profile", "b.ireeprof").status
                == cli("show", "b.ireeprof", "--format", "jsonl").status
                == 0
            )
    assert 30 < refused < 120


@pytest.mark.parametrize("slots", [2, groups._SLOTS_PER_GROUP])
def test_many_kernels_in_short_chunks_give_the_real_tools_bytes(slots, monkeypatch):
    monkeypatch.setattr(container, "WINDOW_BYTES", 50_000)
    monkeypatch.setattr(groups, "_SLOTS_PER_GROUP", slots)
    chance, records = random.Random(0), []
    for count in range(1, 1000):
        family, kernel = chance.choice(["dispatch-events", "host-execution-events"]), chance.randrange(count)
        start, end = chance.randrange(9), chance.randrange(2**34)
        event = item(family, executable=1, buffer=kernel % 3, function=kernel, start=start, end=end)
        records.append(record(family, event * chance.randrange(4)))
    Path("b").write_bytes(bundle(records))
    assert cli("profile", "b", "--format", "iree-jsonl").raw == real_statistics("b", "jsonl")


def patched(data, offset, code, value):
    return data[:offset] + struct.pack(f"<{code}", value) + data[offset + struct.calcsize(code) :]


GOOD = record("memory-events", item("memory-events", type=1, bytes=2**63))
WHOLE = bundle([GOOD])


@pytest.mark.parametrize(
    ("data", "offset", "cause"),
    [
        (WHOLE[:10], 10, "inside its header"),
        (b"IRPX" + WHOLE[4:], 0, "IRPF"),
        (patched(WHOLE, 4, "H", 2), 4, "version 2.6"),
        (patched(WHOLE, 8, "I", 8), 8, "header"),
        (patched(WHOLE, 12, "I", 1), 12, "flags"),
        (patched(WHOLE, 16, "Q", 5), 16, "less than"),
        (WHOLE[:-1], len(WHOLE) - 1, "--salvage"),
        (bundle([GOOD, bytes(50)]), len(WHOLE), "past the end"),
        (patched(WHOLE, 24, "Q", 2**62), 24, "past the end"),
        (patched(WHOLE, 24, "Q", 0), 24, "header"),
        (patched(WHOLE, 24 + 102, "H", 1), 24, "flags"),
        (patched(WHOLE, 24 + 8, "Q", 2**64 - 1), 24, "add up"),
        (bundle([record("x", b"", dropped=2**63)] * 2), 24 + len(record("x", b"")), "dropped"),
        (bundle([GOOD, record("queue-events", bytes(100))]), len(WHOLE), "no multiple of 104"),
        (
            bundle([record("executable-functions", patched(function(1, 1, b"f"), 44, "I", NONE))]),
            187,
            "does not fit",
        ),
        (bundle([GOOD, GOOD]), len(WHOLE) - 160, "64 bits"),
    ],
    ids=range(16),
)
def test_a_failure_names_the_offset_and_allocates_little(data, offset, cause):
    Path("b.ireeprof").write_bytes(data)
    cli("profile", "b.ireeprof").refuses(f"at offset {offset}: ", cause)
    tracemalloc.start()
    cli("profile", "b.ireeprof", "--format", "iree-jsonl").refuses(f"at offset {offset}: ", cause)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


@pytest.mark.parametrize("is_finished", [True, False])
def test_salvage_reads_the_whole_records_and_says_what_was_lost(is_finished):
    data = Path(kernels("whole", {"a": [5, 6], "b": [7]}, is_finished=is_finished)).read_bytes()
    end = data.rindex(b"application/vnd.iree.hal.profile.host") - 104
    Path("cut").write_bytes(data[: end + 150])
    cli("profile", "cut").refuses("--salvage")
    assert list(kernel_rows("cut", "--salvage")) == ["a"]
    lost = f"{len(data) - end:,} of {len(data):,} bytes" if is_finished else "150 bytes"
    assert lost in cli("profile", "cut", "--salvage", "--format", "iree-text").err
    assert Diff("whole", "cut", "--salvage").summary("calls")["only_base"] == 1


def test_every_doubt_is_on_standard_error():
    for format in ("text", "iree-jsonl"):
        doubts = cli("profile", sample("synthetic_edge_cases"), "--format", format).err
        assert all(
            words in doubts
            for words in ("dropped 542", "unscaled ticks", "trailing bytes", "minor version 9")
        )
    assert "unfinished" in cli("profile", kernels("b", {"a": [1]}, is_finished=False)).err
    assert cli("profile", sample("cpu_mlp_task_a")).err == ""


@pytest.mark.parametrize("name", SAMPLES[:5])
def test_the_kernels_of_the_view_add_up_to_the_real_tools_rows(name):
    expected = {}
    for line in map(json.loads, sample(name, "expected.jsonl").read_text().splitlines()):
        if line.get("row_type_value") in (1, 6):
            label = (
                line["function_name"]
                or f"executable={line['executable_id']} function={line['function_ordinal']}"
            )
            calls, total = expected.get(label, (0, 0))
            expected[label] = calls + line["sample_count"], total + line["total_duration_ns"]
    rows = kernel_rows(sample(name))
    assert {label: (row["calls"], row["total_ns"]) for label, row in rows.items()} == expected
    assert sum(row["share"] for row in rows.values()) == pytest.approx(1)


def test_percentiles_and_the_mean_leave_out_invalid_samples():
    kernels("b", {"short": [1], "long": [*range(200, 0, -1), -5]})
    rows = kernel_rows("b")
    assert list(rows) == ["long", "short"]
    has(
        rows["long"],
        calls=201,
        invalid_calls=1,
        total_ns=20100,
        mean_ns=100.5,
        median_ns=100.5,
        p10_ns=21,
        p90_ns=181,
        p99_ns=199,
    )
    has(kernel_rows("b", "--match", "sh")["short"], share=pytest.approx(1 / 20101))
    assert list(kernel_rows("b", "--top", 1)) == ["long"]
    assert re.search(r"long +20.1 µs +100.0% +201 +100 ns +21 ns +181 ns +199 ns", cli("profile", "b").out)


def test_groups_pool_their_dispatches():
    lines = [
        json.loads(line) for line in sample("synthetic_two_gpus", "expected.jsonl").read_text().splitlines()
    ]
    for group in cli("profile", sample("synthetic_two_gpus"), "--by", "device", "--format", "jsonl").lines:
        own = [
            line
            for line in lines
            if line.get("row_type_value") == 1 and line["physical_device_ordinal"] == int(group["device"])
        ]
        has(
            group,
            calls=sum(line["sample_count"] for line in own),
            total_ns=sum(line["total_duration_ns"] for line in own),
        )
        assert min(line["minimum_duration_ns"] for line in own) <= group["median_ns"] < group["p99_ns"]


def test_ticks_are_scaled_exactly_or_never_meet_ns():
    ticks = [3, 2**53 + 1]
    kernels("scaled", {"k": ticks}, ticks=True, clock=[(0, 0), (6 * 10**9, 7 * 10**9)])
    assert optstat.read("scaled").table("dispatch", samples=True)["duration_ns"].to_list() == [
        (7 * t + 3) // 6 for t in ticks
    ]
    found = Diff("scaled", kernels("raw", {"k": ticks}, ticks=True))
    assert {
        found.summary(name)["compared"]
        for name in ("total_ns", "duration_ns", "total_ticks", "duration_ticks")
    } == {0}
    assert "unscaled ticks" in found.warnings


def test_a_diff_names_the_kernels_that_changed_and_a_bundle_equals_itself():
    found = Diff(sample("cpu_mlp_task_a"), sample("cpu_mlp_task_b"))
    assert list(found.verdicts("duration_ns").values()) == ["improved"] * 4
    has(found.summary("calls"), base_total=200, unchanged=4)
    assert "not independent runs" in found.warnings
    for name in SAMPLES:
        assert {row["verdict"] for row in Diff(sample(name), sample(name)).comparison["rows"]} <= {
            "unchanged",
            "inconclusive",
            "not_compared",
        }


@pytest.mark.parametrize("noise", [0.002, 0.1])
def test_many_dispatches_do_not_make_a_small_drift_significant(noise):
    generator = np.random.default_rng(0)

    def durations(factor):
        return factor * generator.lognormal(12, noise, 5000)

    kernels("a", {"drifts": durations(1), "slower": durations(1)})
    kernels("b", {"slower": durations(1.25), "drifts": durations(1.04)}, executable=9)
    found = Diff("a", "b")
    assert found.verdicts("duration_ns") == {"slower": "regressed", "drifts": "inconclusive"}
    assert found.rows("duration_ns")[1]["samples_needed"] is None


def test_a_diff_shows_memory_and_calls():
    for name, size in (("a", 100), ("b", 300)):
        events = [record("memory-events", item("memory-events", type=9, bytes=size))]
        events += [
            record(
                "host-execution-events", item("host-execution-events", executable=1, end=5) * (size // 100)
            )
        ]
        Path(name).write_bytes(bundle(events))
    found = Diff("a", "b")
    assert found.verdicts("payload_bytes") == {"buffer_allocate": "regressed"}
    has(found.rows("calls")[0], base=1, head=3)
    assert "buffer_allocate" in cli("diff", "a", "b").out


def test_the_compatible_formats_take_a_whole_bundle_and_need_no_polars():
    cli("profile", kernels("b", {"a": [1]}), "--format", "iree-text", "--top", 1).refuses("--top")
    cli("profile", data_file("choir/projection.jsonl"), "--format", "iree-text").refuses(".ireeprof")
    cli("profile", data_file("choir/projection.jsonl")).refuses("no profile")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "optstat", "profile", "b", "--format", "iree-jsonl"],
        capture_output=True,
        text=True,
    )
    assert "numpy" in done.stderr
    assert "polars" not in done.stderr


def test_a_kernel_that_is_scaled_in_part_is_not_compared_with_a_whole_one():
    events = [
        record("dispatch-events", item("dispatch-events", executable=1, start=1, end=101) * 3, device=d)
        for d in (0, 1)
    ]
    for name, devices in (("both", (0, 1)), ("one", (0,))):
        clocks = b"".join(
            item("clock-correlations", flags=3, device=d, tick=t, cpu_ns=t) for d in devices for t in (1, 9)
        )
        Path(name).write_bytes(
            bundle(
                [
                    *events,
                    record("clock-correlations", clocks),
                    record("memory-events", item("memory-events")),
                ]
            )
        )
    assert [(row["calls"], row["total_ns"], row["total_ticks"]) for row in kernel_rows("one").values()] == [
        (3, 300, None),
        (3, None, 300),
    ]
    assert Diff("both", "one").summary("total_ns")["compared"] == 0


def test_a_host_dispatch_without_a_function_is_counted():
    Path("b").write_bytes(
        bundle(
            [
                record(
                    "host-execution-events",
                    item("host-execution-events", type=2, end=9) + item("host-execution-events", type=3),
                )
            ]
        )
    )
    assert "left out 1 dispatch without a function" in cli("profile", "b").err


def test_storing_changes_no_grouping_and_a_stored_run_says_what_it_cannot_split():
    grouped = ["show", sample("synthetic_two_gpus"), "--by", "device", "--format", "csv"]
    assert cli(*grouped, "-o", "run").out == cli(*grouped).out
    cli("profile", "run", "--by", "device").refuses("cannot be split")
