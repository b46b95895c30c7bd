"""Apply `--declare`, with which a user says what an input does not say of its metrics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optstat.model.catalog import STANDARD
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.scaling import scaled
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun
from optstat.model.units import conversion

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

    Values that have a unit are converted to a declared one, and never relabelled.
    """
    known = metrics_by_spelling(runs)
    words_by_metric: dict[str, list[str]] = {}
    for name, words in declarations.items():
        if name not in known:
            raise OptstatError(f"--declare: {unknown_name('metric', name, known.values())}")
        words_by_metric.setdefault(known[name], []).append(words)
    changed = list(runs)
    for name, all_words in words_by_metric.items():
        fields = _parse_declaration(name, ",".join(all_words))
        if "unit" in fields:
            changed = _in_unit(changed, name, fields.pop("unit"))
        changed = [_with_fields(run, name, fields) for run in changed]
    return changed


def metrics_by_spelling(runs: Sequence[AnyRun]) -> dict[str, str]:
    """Return the name of each metric of the Runs by each way to write it: as METRIC, and as TABLE.METRIC."""
    metrics = {name: name for run in runs for name in run.registry.metrics}
    qualified = {
        f"{table.name}.{name}": name
        for run in runs
        for table in run.tables.values()
        for name in table.columns
        if name in metrics
    }
    return qualified | metrics


def _in_unit(runs: list[AnyRun], name: str, unit: str) -> list[AnyRun]:
    """Return the Runs with the metric `name` in `unit`, or raise if its present unit does not convert.

    Values without a unit are taken to be in that one. Others are converted, except those of a standard metric
    such as `code_bytes`, on whose unit other commands rely. A diff converts the other side to it.
    """
    standard = STANDARD.metrics.get(name)
    units = [metric.unit for run in runs if (metric := run.registry.metrics.get(name))]
    if standard and standard.unit and set(units) == {standard.unit} and unit != standard.unit:
        raise OptstatError(f"--declare {name}: the unit of this metric is always {standard.unit}, not {unit}")

    def converted(run: AnyRun) -> AnyRun:
        """Return one Run with the metric in the unit."""
        metric = run.registry.metrics.get(name)
        if metric is None or not metric.unit:
            return _with_fields(run, name, {"unit": unit})
        factor = conversion(metric.unit, unit)
        if factor is None:
            raise OptstatError(
                f"--declare {name}: {run.name} gives it in the unit {metric.unit}, which does not convert to "
                f"{unit}; leave out unit={unit}, or compute a metric in that unit with -e"
            )
        if standard and metric.unit == standard.unit:
            return run
        fields = {
            "unit": unit,
            "type": metric.type if factor.denominator == 1 else "float",
            "floor": metric.floor if factor == 1 else metric.floor and float(metric.floor * factor),
        }
        tables = {table.name: scaled(table, name, factor) for table in run.tables.values()}
        return _with_fields(replace(run, tables=tables), name, fields)

    return list(map(converted, runs))


def _with_fields(run: AnyRun, name: str, fields: Mapping[str, Any]) -> AnyRun:
    """Return the Run with these `fields` of the metric `name` changed, or as it is if it lacks the metric."""
    metric = run.registry.metrics.get(name)
    if metric is None:
        return run
    meta, varied = run.meta, meta_of(run).exact_unless_varied
    if "noisy" in fields and name in varied:  # What the user says holds for every row.
        meta = meta | {"exact_unless_varied": [other for other in varied if other != name]}
    return replace(
        run, meta=meta, registry=Registry({**run.registry, name: replace(metric, **fields)}.values())
    )


def _parse_declaration(name: str, words: str) -> dict[str, Any]:
    """Return the fields of Metric that words such as `lower,noisy,unit=ns` set for the metric `name`."""
    fields: dict[str, Any] = {}
    for word in map(str.strip, words.split(",")):
        if unit := re.fullmatch(r"unit=(.+)", word):
            if fields.setdefault("unit", unit[1].strip()) != unit[1].strip():
                raise OptstatError(f"--declare {name}: two units, {fields['unit']} and {unit[1]}; give one")
        elif word.lower() in _DECLARATION_WORDS:
            fields |= _DECLARATION_WORDS[word.lower()]
        else:
            choices = ", ".join([*_DECLARATION_WORDS, "unit=UNIT"])
            raise OptstatError(f"--declare {name}: '{word}' is not one of {choices}")
    return fields
