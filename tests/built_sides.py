"""Sides that a test makes by hand, and the timing of workloads in them."""

from contextlib import closing
from pathlib import Path

from optstat.measure.layouts.schedule import Layouts
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Side, Tree
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.timing import time_workloads
from optstat.measure.versus.rounds import Plan

from support import script


def side(name, **scripts):
    """A side whose tree has a shell script for each keyword. It is built in `side/copy`."""
    top = Path("parked", name).absolute()
    (top / "copy").mkdir(parents=True)
    for file, body in scripts.items():
        script(top / "copy" / file, body)
    return Side(name, Tree(Path("side/copy").absolute(), top / "copy", top.parent, 1), None)


def bench(command, name="bench"):
    return WorkloadCommand(name, command, prints_results=True)


def timed(sides, *commands, rounds=2, layouts=None, timeout=60, are_revisions=False, cluster=None, **named):
    """The Run of each side. A keyword that is no option names a `--run`."""
    with closing(Launcher()) as launcher:
        runs = time_workloads(
            sides,
            [*commands, *(WorkloadCommand(name, command) for name, command in named.items())],
            layouts or Layouts(sides, 1, launcher),
            project=Path("project"),
            plan=Plan(rounds, 0.02),
            budget=600,
            timeout=timeout,
            are_revisions=are_revisions,
            cluster=cluster,
            progress=lambda *_: None,
        )
    return list(runs.values())


def outcomes(run):
    """The status and the message of each row, by its name."""
    return {row["name"]: (row["status"], row.get("message")) for row in run.table("benchmark").to_dicts()}


def statuses(run):
    return {name: status for name, (status, _) in outcomes(run).items()}


def samples(run, metric, name):
    """A row's samples, by their numbers."""
    frame = run.table("benchmark", samples=True).filter(name=name).drop_nulls(metric)
    return dict(frame.select("sample", metric).rows())


class GivenLayouts:
    """Layouts that a test lists for each round and side. One that is rejected is not given again."""

    def __init__(self, by_round, default):
        self.by_round, self.default, self.rejected = by_round, default, []
        self.rejected_layouts = []

    def for_round(self, number):
        return self.default | self.by_round.get(number, {})

    def units(self, rounds):
        return list(rounds)

    def reject(self, side_name, layout, reason):
        self.rejected.append((side_name, reason))
        self.rejected_layouts.append(layout)
        self.by_round = {}
