"""What a release has promised. A line of surface.txt may be added, and never changed or removed."""

import os
from pathlib import Path

import optstat

from promises.surface import surface
from support import cli, has, need

HERE = Path(__file__).parent


def test_the_public_surface_is_the_pinned_one():
    need("gcc", "as")
    now, pinned = surface(), (HERE / "surface.txt").read_text().splitlines()
    assert not [line for line in pinned if line not in now], "programs rely on these"
    assert not [line for line in now if line not in pinned], (
        "add these to surface.txt, if they are meant for ever"
    )


def test_a_run_of_format_version_1_opens_whole():
    stored = optstat.read(HERE / "run_v1")
    stored.save("copy")
    for run in (stored, optstat.read("copy")):
        assert (run.name, run.warnings, run.absent) == ("v1", ["a warning"], {"cycles": "no counters"})
        assert run.meta["measurement"] == "7f3a"
        assert run.table("function").select("module", "name", "code_bytes", "wide", "status").rows() == [
            ("a.c", "parse", 11, 2**70, "ok"),
            ("a.c", "é", None, None, "failed"),
        ]
        assert run.table("benchmark", samples=True)["run_ns"].to_list() == [1.5, 9.0, 2.5]
        has(
            run.table("benchmark").row(0, named=True),
            run_ns=2.5,
            summed_up=7,
            summed_up_p10=5,
            summed_up_p90=9,
            summed_up_samples=20,
        )
        assert run.table("counter").drop_nulls("waves").select("DIMENSION_XCC", "waves").rows() == [
            (0, 12),
            (1, 13),
        ]
        assert run.registry["run_ns"] == optstat.Metric(
            "run_ns",
            type="float",
            unit="ns",
            better="lower",
            aggregate="geomean",
            floor=0.5,
            noisy=True,
            description="One run.",
        )
        assert run.registry["waves"].estimated and run.registry["waves"].dims == {"DIMENSION_XCC": 2}
        assert run.native.rows() == [("its own row",)] and os.listdir(run.objects) == ["a.c.o"]
    result = cli("explain", HERE / "run_v1", "copy", "parse", "--bisect")
    assert "/project/a.c" in result.err  # so its recipe was read
