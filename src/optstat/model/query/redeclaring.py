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
    """The Runs with what their inputs did not say, such as `{"spills": "lower,noisy"}`."""
    known = {name: name for run in runs for name in run.registry.metrics}
    known = {
        f"{t.name}.{n}": n for run in runs for t in run.tables.values() for n in t.columns if n in known
    } | known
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
