"""Tell from the profiles of two Runs in which source files a workload spends its time."""

from collections import Counter
from collections.abc import Iterable

from optstat.causes.rebuild.run_code import RunCode
from optstat.model.query.breakdowns import breakdown_of, breakdown_table, costs_by_run, of_workload
from optstat.model.run_data import table_where


def time_by_file(runs: Iterable[RunCode], workload: str) -> dict[str, float]:
    """Return each module's share of a workload's sampled time, on all sides together.

    That only says where to look first: a file that hardly runs can still make others run longer.
    """
    times = Counter[str]()
    for side in runs:
        profile = breakdown_table(side.run)
        functions = table_where(side.run, lambda traits: traits.holds_functions)
        if not (profile and functions and (breakdown := breakdown_of(profile))):
            continue
        profile = of_workload(profile, workload)
        if (costs := costs_by_run(side.run, profile, breakdown.times[0])) is None:
            continue
        modules = dict(functions.rows.select("name", "module").iter_rows())
        for name, cost in zip(profile.rows["name"], costs.mean(axis=0), strict=True):
            if name in modules:
                times[side.source_module(modules[name])] += cost
    return {module: time / times.total() for module, time in times.items() if time}
