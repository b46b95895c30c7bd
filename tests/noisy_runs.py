"""Generate pairs of Runs whose noisy metrics differ in every way that the choice of a test depends on."""

import random
from dataclasses import dataclass

import polars as pl

import optstat
from optstat import Info, Metric, Registry, Run, Shape, Table
from optstat.model.building import TableBuilder

# Each design gives the base's and the head's number of runs, and the number of samples in a run.
DESIGNS = {
    "unpaired": (1, 1, 10),
    "paired": (1, 1, 10),
    "layouts": (1, 1, 12),
    "one process": (1, 1, 10),
    "one capture": (1, 1, 14),
    "few processes": (3, 1, 4),
    "many processes": (5, 5, 3),
    "pooled": (3, 3, 4),
    "single samples": (1, 1, 1),
    "single runs": (3, 1, 1),
    "summaries": (1, 1, 10),
    "ranges": (1, 1, 12),
    "mixed storage": (1, 1, 6),
    "dimensions": (1, 1, 6),
}
FLOATS = ("quiet", "loud", "moved", "drifting", "two modes", "outliers", "signed", "huge", "flat", "sparse")
INTEGERS = ("ticks", "even", "big", "bigger", "lone")


@dataclass(frozen=True)
class _Plan:
    design: str
    metrics: list[Metric]
    rows: int
    has_gaps: bool  # some rows fail, and some rows and samples are missing


def noisy_runs(design: str, seed: int, *, metrics: int = 15) -> tuple[Run, Run]:
    """Return a base and a head. The word before the number in a metric's name says how its values behave."""
    chance = random.Random(f"{design} {seed}")
    declared = [
        Metric(
            f"{nature} {number}",
            type="float" if nature in FLOATS else "integer",
            noisy=chance.random() < 0.95,
            better=chance.choice(["lower"] * 10 + ["higher", None]),
            floor=chance.choice([None] * 10 + [105]),
            aggregate=chance.choice(["sum", "mean", "geomean", None]),
            dims={"unit": 2} if design == "dimensions" else {},
        )
        for number, nature in enumerate(chance.sample((FLOATS + INTEGERS) * 2, metrics))
    ]
    plan = _Plan(design, declared, (24, 12, 3, 40, 1)[seed % 5], has_gaps=seed % 2 == 0)
    base, head = (
        [_run(plan, side, chance) for _ in range(count)]
        for side, count in zip(("base", "head"), DESIGNS[design], strict=False)
    )
    return optstat.pool(base) if base[1:] else base[0], optstat.pool(head) if head[1:] else head[0]


def _run(plan: _Plan, side: str, chance: random.Random) -> Run:
    builder, design = TableBuilder("benchmark", ["name"]), plan.design
    metrics = [each for each in plan.metrics if side == "head" or not each.name.startswith("lone")]
    for row in range(plan.rows):
        key, fate = (f"case{row}",), chance.random() if plan.has_gaps and row else 1
        if fate < 0.05:
            continue
        code = f"{row}{side}" if row % 3 == 0 else str(row)
        builder.values(
            key, {"status": "failed" if fate < 0.1 else "ok", "code_hash": code, "group": "ab"[row % 2]}
        )
        for metric in metrics if fate >= 0.1 else ():
            count = DESIGNS[design][2] * (2 if metric.dims else 1)
            values = _values(metric.name.rpartition(" ")[0], row, side == "head", count, chance)
            if plan.has_gaps and chance.random() < 0.05:
                values = values[: chance.randrange(4)]
            ways = ("unpaired", "summaries", "ranges", "single samples")
            _store(builder, key, metric.name, values, ways[row % 4] if design == "mixed storage" else design)
    table = builder.build()
    if design == "dimensions":
        samples = table.shaped[Shape("sample")].with_columns(
            unit=pl.col("sample") % 2, sample=pl.col("sample") // 2
        )
        table = Table(table.name, table.keys, table.rows, {Shape("sample", ("unit",)): samples})
    names = [metric.name for metric in plan.metrics]
    meta = {
        "paired": {"measurement": "one"},
        "layouts": {"measurement": "one", "layouts": [[0, 1, 2, 3, 4, 5] * 2], "relinked": True},
        "one capture": {"one_capture": names[1:]},
    }.get(design, {"one_process": names[1:]} if "process" in design else {})
    columns = [*metrics, *map(Info, ("status", "code_hash", "group"))]
    return Run({"system": side, "hash_scheme": "test", **meta}, Registry(columns), {table.name: table})


def _values(nature: str, row: int, is_head: bool, count: int, chance: random.Random) -> list[float]:
    level = (100 + row) * (1.08 if is_head and (row % 6 == 0 or nature == "moved") else 1)
    level *= chance.gauss(1, 0.03) if nature == "drifting" else 1

    def value() -> float:
        usual = level * chance.gauss(1, 0.1 if nature == "loud" else 0.01)
        return {
            "two modes": usual * chance.choice([1, 1.5]),
            "outliers": usual * (3 if is_head and chance.random() < 0.4 else 1),
            "signed": usual - 105,
            "huge": (usual - 105) * 1e18,
            "flat": level,
            "ticks": round(usual),
            "even": 2 * round(usual),
            "lone": round(usual),
            "big": 2**62 + 2 * round(usual * 1000) + 1,
            "bigger": 2**70 + round(usual * 2**60),
        }.get(nature, usual)

    return [value() for _ in range(1 if nature == "sparse" else count)]


def _store(builder: TableBuilder, key: tuple[str], name: str, values: list[float], design: str) -> None:
    if values and design.startswith("single"):
        builder.values(key, {name: values[0]})
    elif values and design == "summaries":
        numbers = pl.Series(map(float, values))
        builder.summary(key, name, count=len(values), mean=numbers.mean(), deviation=numbers.std())
    elif values and design == "ranges":
        ordered = sorted(values)
        builder.summary(
            key, name, count=len(values), min=ordered[0], median=ordered[len(values) // 2], max=ordered[-1]
        )
    else:
        for sample, value in enumerate(values):
            builder.sample(key, sample, {name: value})
