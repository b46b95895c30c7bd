"""Bring two Runs' declarations of a metric together, or say why they cannot be."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from optstat.model.catalog import STANDARD
from optstat.model.columns import Metric
from optstat.model.meta import meta_of
from optstat.model.query.scaling import scaled
from optstat.model.run import Run
from optstat.model.units import SIZE_BYTES, common_unit


@dataclass(frozen=True)
class Agreement:
    """An Agreement is one declaration of a metric for both Runs, with a warning wherever theirs differed."""

    metric: Metric
    factors: tuple[int, int] | None  # from each side's unit to the metric's; None if they cannot be compared
    warnings: tuple[str, ...] = ()


def guessed_units(runs: Sequence[Run]) -> list[str]:
    """Return the names of the metrics that some of the Runs scaled on reading, and others give no unit.

    `100 ms` is read as ns, which says nothing of the unit of a bare `0.5` in another Run. A standard metric
    such as `code_bytes` is left out, since it always has the same unit.
    """
    bare = {name for run in runs for name, metric in run.registry.metrics.items() if not metric.unit}
    names = [name for run in runs for name in meta_of(run).guessed_units]
    names += [name for run in runs for name in meta_of(run).converted_units if name in bare]
    return [name for name in dict.fromkeys(names) if name not in STANDARD.metrics]


def how_to_declare_unit(metric: str, unit: str) -> str:
    """Return advice on how to state the unit of a metric's bare numbers. Its other values are in `unit`."""
    example = "KiB" if unit in SIZE_BYTES else "ms"
    return f"give the unit of the bare numbers, as in --declare {metric}=unit={example}"


def agree(
    base: Metric | None, head: Metric | None, names: tuple[str, str], guessed: Collection[str] = ()
) -> Agreement:
    """Merge the base's and the head's declaration of a metric into one by which both can be compared.

    A declaration is None if that side lacks the metric. `names` are the two systems' names, for the warnings
    about differences. The result's `factors` convert each side's values to the common unit. They are None if
    a side lacks the metric, or if the units or dimensions cannot be reconciled. For a metric that is named
    in `guessed`, the warning about a side without a unit asks the user to declare it.
    """
    if base is None or head is None:
        only = base or head
        assert only is not None
        return Agreement(only, None)

    def disagreement(attribute: str, outcome: str) -> str:
        old, new = (getattr(metric, attribute) for metric in (base, head))
        old, new = (list(value) if attribute == "dims" else value or "none" for value in (old, new))
        return f"{head.name} has {attribute} {old} in {names[0]} and {new} in {names[1]}: {outcome}"

    if tuple(base.dims) != tuple(head.dims):
        return Agreement(head, None, (disagreement("dims", "not compared"),))
    unit, factors, warnings = head.unit or base.unit, (1, 1), []
    if base.unit and head.unit and base.unit != head.unit:
        conversion = common_unit(base.unit, head.unit)
        if conversion is None:
            return Agreement(head, None, (disagreement("unit", "not compared"),))
        unit, factors = conversion[0], conversion[1:]
        warnings.append(disagreement("unit", f"converted to {unit}"))
    elif base.unit != head.unit:
        outcome = f"taken as {unit} in both"
        if head.name in guessed:
            outcome += f", which is only a guess; {how_to_declare_unit(head.name, unit)}"
        warnings.append(disagreement("unit", outcome))

    better = None if {base.better, head.better} == {"lower", "higher"} else head.better or base.better
    if base.better != head.better:
        warnings.append(disagreement("better", f"taken as {better or 'having no direction'}"))
    if base.aggregate != head.aggregate:
        warnings.append(disagreement("aggregate", f"totals use {head.aggregate or 'none'}"))
    if base.noisy != head.noisy:
        noisy_side = names[1] if head.noisy else names[0]
        warnings.append(f"{head.name} is noisy only in {noisy_side}: taken as noisy")
    floors = [
        metric.floor * factor for metric, factor in zip((base, head), factors, strict=True) if metric.floor
    ]
    metric = replace(
        head,
        type="float" if "float" in (base.type, head.type) else "integer",
        unit=unit,
        better=better,
        noisy=base.noisy or head.noisy,
        estimated=base.estimated or head.estimated,
        of_build=base.of_build or head.of_build,
        floor=max(floors, default=None),
    )
    return Agreement(metric, factors, tuple(warnings))


def exact_by_nature(run: Run) -> set[str]:
    """Return the names of the Run's metrics that normally have no noise, such as code size.

    This includes any such metric that is marked as noisy only because its repeated samples differed.
    """
    exact = {name for name, metric in run.registry.metrics.items() if not metric.noisy}
    return exact | set(meta_of(run).exact_unless_varied)


def in_common_units(runs: Sequence[Run]) -> tuple[list[Run], dict[str, Metric], list[str]]:
    """Convert the values of several Runs so that each metric has the same unit in all of them.

    Return the converted Runs, the common declaration of each metric by its name, and warnings. If a Run's
    unit or dimensions for a metric cannot be reconciled with the earlier Runs', the metric is dropped from
    that Run.
    """
    metrics: dict[str, Metric] = {}
    first: dict[str, str] = {}
    warnings: dict[tuple[str, str], str] = {}
    guessed = guessed_units(runs)
    for run in runs:
        for name, metric in run.registry.metrics.items():
            systems = (first.setdefault(name, run.name), run.name)
            agreement = agree(metrics.get(name, metric), metric, systems, guessed)
            for text in agreement.warnings:
                warnings.setdefault((name, text.rpartition(": ")[2]), text)
            if agreement.factors:
                metrics[name] = agreement.metric

    def converted(run: Run) -> Run:
        tables = dict(run.tables)
        for name, metric in run.registry.metrics.items():
            factors = agree(metric, metrics[name], ("", "")).factors
            if factors != (1, 1):
                tables = {
                    table.name: scaled(table, name, factors[0]) if factors else table.without([name])
                    for table in tables.values()
                }
        return replace(run, tables=tables) if tables != run.tables else run

    return list(map(converted, runs)), metrics, list(warnings.values())
