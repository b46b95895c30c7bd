"""Search a line of commits whose times are simulated, for the tests and benchmarks of `build --bisect`."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import polars as pl

from optstat import Metric, Registry, Run, Shape, Table
from optstat.causes.commits.search import Search
from optstat.compare.gate.rules import rules_of
from optstat.compare.plan import DiffPlan
from optstat.measure.commits.bench import Measurement
from optstat.measure.commits.lineage import Commit
from optstat.measure.versus.rounds import Plan


class SimulatedBench:
    """Times pairs of commits, each of which takes `times[position]`, on a machine whose speed drifts.

    A round takes a second, so `budget` is in rounds. `flukes` has by position a factor for its first timing.
    """

    def __init__(self, times, noise, seed, budget, flukes):
        self._times, self._noise, self._flukes = times, noise, dict(flukes)
        self._chance = np.random.default_rng(seed)
        self.options = SimpleNamespace(
            workloads=["w"], plan=Plan(None, 0.02), budget=budget, progress=lambda *_: None
        )
        self.builder = SimpleNamespace(builds=0, make_room=lambda _: None)
        self.rounds = Counter()  # by the position of the head

    def pair(self, base, head, effort):
        rounds = min(effort.rounds or 34, self.options.budget)
        self.rounds[int(head.subject)] += rounds
        speeds = self._chance.lognormal(self._chance.normal(0, 0.1), 0.1, rounds)
        runs = []
        for commit, fluke in ((base, 1), (head, self._flukes.pop(int(head.subject), 1))):
            time = self._times[int(commit.subject)] * fluke
            samples = time * speeds * self._chance.lognormal(0, self._noise, rounds)
            frame = pl.DataFrame({"name": ["w"] * rounds, "sample": range(rounds), "run_ns": samples})
            table = Table("benchmark", ("name",), pl.DataFrame({"name": ["w"]}), {Shape("sample"): frame})
            metric = Metric("run_ns", type="float", unit="ns", better="lower", noisy=True, aggregate="sum")
            meta = {"system": commit.short_id, "measurement": str(self.rounds.total())}
            runs.append(Run(meta, Registry([metric]), {"benchmark": table}))
        return Measurement(runs, rounds, is_reused=False)


def simulated_search(times, limit="5%", *, scope="max-each", noise=0.03, seed=0, budget=200, flukes=()):
    """Return the result of a search, with the positions that it names and the rounds that each commit got."""
    ids = [f"{position:04x}" * 10 for position in range(len(times))]
    line = [Commit(each, (ids[place - 1],), "Ada", str(place)) for place, each in enumerate(ids)]
    bench = SimulatedBench(times, noise, seed, budget, flukes)
    plan = DiffPlan(rules=rules_of({scope: {"run_ns": limit}}))
    search = Search(bench, line, ["good", "bad"], plan, list, lambda _: None).run()
    culprit = search.commit and ids.index(search.commit)
    candidates = list(map(ids.index, search.candidates))
    return SimpleNamespace(search=search, culprit=culprit, candidates=candidates, rounds=bench.rounds)
