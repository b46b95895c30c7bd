"""Apply `--declare`, with which a user says what an input does not say of its metrics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun

_DECLARATION_WORDS: dict[str, dict[str, Any]] = {
    "lower": {"better": "lower"},
    "higher": {"better": "higher"},
    "none": {"better": None},
    "noisy": {"noisy": True},
    "exact": {"noisy": False},
    "build": {"of_build": True},
    **{name: {"aggregate": name} for name in ("sum", "mean", "min", "max", "geomean")},
}


def redeclared(runs: Sequence[AnyRun], declarations: Mapping[str, str]) -> list[AnyRun]:
    """Return the Runs with properties of their metrics overridden, as the option --declare asks.

    `declarations` maps a metric's name, or TABLE.METRIC, to a comma-separated list of properties. For
    example, `{"spills": "lower,noisy"}` says that lower values of `spills` are better and that it varies
    between measurements. Raise if no Run has the metric, or if a property is unknown.
    """
    metrics = {name: name for run in runs for name in run.registry.metrics}
    qualified = {
        f"{table.name}.{name}": name
        for run in runs
        for table in run.tables.values()
        for name in table.columns
        if name in metrics
    }
    known = qualified | metrics
    changes = {}
    for name, words in declarations.items():
        if name not in known:
            raise OptstatError(f"--declare: {unknown_name('metric', name, known.values())}")
        changes[known[name]] = _parse_declaration(name, words)

    def change(run: AnyRun) -> AnyRun:
        columns = (
            replace(column, **changes[name]) if name in changes and isinstance(column, Metric) else column
            for name, column in run.registry.items()
        )
        return replace(run, registry=Registry(columns))

    return [change(run) for run in runs] if changes else list(runs)


def _parse_declaration(name: str, words: str) -> dict[str, Any]:
    """Return the fields of Metric that words such as `lower,noisy,unit=ns` set for the metric `name`."""
    fields: dict[str, Any] = {}
    for word in map(str.strip, words.split(",")):
        if unit := re.fullmatch(r"unit=(.+)", word):
            fields["unit"] = unit[1]
        elif word.lower() in _DECLARATION_WORDS:
            fields |= _DECLARATION_WORDS[word.lower()]
        else:
            choices = ", ".join([*_DECLARATION_WORDS, "unit=UNIT"])
            raise OptstatError(f"--declare {name}: '{word}' is not one of {choices}")
    return fields
