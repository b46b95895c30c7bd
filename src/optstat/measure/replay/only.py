"""Choose the modules that `replay --only` compiles."""

import re
from collections.abc import Sequence

from optstat.measure.compilers.corpus import Workload
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of


def chosen_workloads(workloads: Sequence[Workload], only: str | None) -> list[Workload]:
    """Return the workloads in whose module name the regular expression `only` is found, or all if it is None.

    Raise OptstatError if the expression is invalid, or is found in no name.
    """
    try:
        pattern = re.compile(only or "")
    except (re.error, OverflowError, RecursionError) as error:
        raise OptstatError(f"--only '{only}' is not a regular expression: {error}") from None
    chosen = [workload for workload in workloads if pattern.search(workload.module)]
    if not chosen:
        names = some_of(workload.module for workload in workloads)
        raise OptstatError(f"--only '{only}' matches no module; the corpus has {names}")
    return chosen


def partial_meta(corpus: Sequence[Workload], chosen: Sequence[Workload]) -> dict[str, list[str]]:
    """Return the Run metadata that names the modules of `corpus` that are not among those `chosen`.

    The result is empty if all were chosen.
    """
    others = {workload.module for workload in corpus} - {workload.module for workload in chosen}
    return {"not_replayed": sorted(others)} if others else {}
