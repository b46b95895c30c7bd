"""`--declare unit=` converts or refuses, and never relabels."""

import json

import pytest

import optstat

from support import Diff, cli, declare, has, report, row, write


def test_a_side_without_a_unit_is_compared_with_one_that_has_another() -> None:
    """Formulas see the converted values too, however the metric is spelled."""
    write("a.csv", "name,time\na,10 ms\n")
    write("b.csv", "name,time\na,20\n")
    for name in ("time", "benchmark.time"):
        diff = Diff(
            "a.csv", "b.csv", f"--declare={name}=lower,unit=ms", "-e", "twice=2*time", "--declare=twice=sum"
        )
        has(diff.summary("time"), unit="ms", base_total=10, head_total=20, regressed=1)
        has(diff.summary("twice"), base_total=20, head_total=40)


def test_samples_summaries_and_the_floor_are_converted() -> None:
    """The result can be stored, and read again."""
    samples = ({**row("f", t=value), "sample": number} for number, value in enumerate((1500, 2500, 3500)))
    report("r.jsonl", declare("t", unit="ns", noisy=True, floor=500), *samples)
    optstat.read("r.jsonl", declare={"t": "unit=us"}).save("run")
    run = optstat.read("run")
    assert (run.registry.metrics["t"].floor, run.registry.metrics["t"].type) == (0.5, "float")
    has(run.table("function").row(0, named=True), t=2.5, t_p10=1.5, t_samples=3)
    stats = {"mean": 0.002, "median": 0.002, "min": 0.001, "max": 0.004, "stddev": 0.001, "rounds": 7}
    write("p.json", json.dumps({"machine_info": {}, "benchmarks": [{"name": "f", "stats": stats}]}))
    has(
        optstat.read("p.json", declare={"time": "unit=ms"}).table("benchmark").row(0, named=True),
        time=2,
        time_samples=7,
    )


@pytest.mark.parametrize(
    ("old", "new", "value"), [("KiB", "bytes", 3072), ("MB/s", "bytes/s", 3e6), ("B", "bytes", 3)]
)
def test_sizes_and_rates_convert(old: str, new: str, value: float) -> None:
    """Each starts as 3 in the old unit."""
    report("r.jsonl", declare("v", unit=old), row("f", v=3))
    assert optstat.read("r.jsonl", declare={"v": f"unit={new}"}).table("function")["v"][0] == value


@pytest.mark.parametrize(
    "command", ["show r.jsonl", "diff r.jsonl r.jsonl", "history r.jsonl r.jsonl", "metrics r.jsonl"]
)
def test_a_unit_that_does_not_convert_is_refused(command: str) -> None:
    """So are two units for one metric, and another unit for a standard metric."""
    report(
        "r.jsonl", declare("t", unit="ns"), declare("code_bytes", unit="bytes"), row("f", t=3, code_bytes=4)
    )
    cli(*command.split(), "--declare=t=unit=cycles").refuses("does not convert")
    cli(*command.split(), "--declare=t=unit=ms", "--declare=function.t=unit=us").refuses("two units")
    cli(*command.split(), "--declare=code_bytes=unit=KiB").refuses("always bytes")
