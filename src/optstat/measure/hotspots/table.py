"""Make the `hotspot` table from the profiles of one side's workloads or kernels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from optstat.code.functions.names import without_rust_hashes
from optstat.formats.cpu_profiles.hotspots import named_rows
from optstat.measure.hotspots.binaries import Binary
from optstat.measure.hotspots.costs import Costs, Place
from optstat.model.catalog import TABLES
from optstat.model.table import SAMPLE, Shape, Table

TIME, INSTRUCTIONS = "self_ns", "self_instructions"
TABLE = "hotspot"
_DECIMALS = 4  # One call of a kernel may take a few ns.


@dataclass
class Profile:
    """A Profile holds all that was sampled and counted of one workload on one side."""

    times: dict[int, Costs] = field(default_factory=dict)  # by round, summed over the round's runs
    runs: dict[int, int] = field(default_factory=dict)  # how many runs each round's times are of
    instructions: Costs = field(default_factory=Costs)  # of one run; empty if they were not counted
    binaries: dict[str, Binary] = field(default_factory=dict)  # the files that ran, until `share_places`
    unhit: set[Place] = field(default_factory=set)  # code that is there, but was sampled only on other sides

    def add(self, round_number: int, times: Costs, runs: int = 1) -> None:
        """Add the CPU time of one or several runs to the sample of a round."""
        self.times.setdefault(round_number, Costs()).update(times)
        self.runs[round_number] = self.runs.get(round_number, 0) + runs

    def drop_times(self) -> None:
        """Forget all samples, since a run has failed."""
        self.times, self.runs = {}, {}

    @property
    def total_times(self) -> Costs:
        """Return the CPU time of all runs together."""
        return sum(self.times.values(), Costs())


def share_places(sides: Iterable[Profile]) -> None:
    """Give each side's Profile of one workload a 0 for the functions that it has and only other sides ran.

    A function then lacks a row only if it is not there, as when it was inlined.
    """
    sides = list(sides)
    sampled = {place for profile in sides for place in profile.total_times}
    counted = {place for profile in sides for place in profile.instructions}
    for profile in sides:
        binaries, profile.binaries = profile.binaries, {}  # Their symbols are too large to keep.
        profile.unhit = _present(sampled, binaries) if profile.times else set()
        if profile.instructions:
            profile.instructions.update(dict.fromkeys(_present(counted, binaries), 0))


def _present(places: set[Place], binaries: Mapping[str, Binary]) -> set[Place]:
    """Return those of `places` that one side's `binaries` have too, each with its origin on that side."""
    present = {place for place in places if place.binary.startswith("[")}
    for place in places:
        binary = binaries.get(place.binary)
        if binary and (place.function is None or place.function in binary.symbols.bodies):
            present.add(binary.place_of(place.function))
    return present


def hotspot_tables(profiles: Mapping[str, Profile]) -> list[Table]:
    """Return a list with the `hotspot` table of one side's profiles, by workload, or [] if all are empty."""
    parts = [_frames(name, each) for name, each in profiles.items() if each.times or each.instructions]
    if not parts:
        return []
    rows, samples = (pl.concat(frames) for frames in zip(*parts, strict=True))
    rows = rows.select(column for column in rows if column.count())
    return [Table(TABLE, TABLES[TABLE].keys, rows, {Shape("sample"): samples} if samples.height else {})]


def _frames(workload: str, profile: Profile) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return one workload's rows, the costliest first, and their samples for each round."""
    totals = profile.total_times
    places = list({*totals, *profile.instructions, *profile.unhit})
    texts = ("binary", "function", "origin")
    schema = pl.Schema({**dict.fromkeys(texts, pl.String()), INSTRUCTIONS: pl.Int64(), "total": pl.Int64()})
    cells = [
        (each.binary, each.function, each.origin, profile.instructions.get(each), totals[each])
        for each in places
    ]
    rows = named_rows(pl.DataFrame(cells, schema, orient="row"))
    rounds = sorted(profile.times)
    times = [profile.times[each][place] / profile.runs[each] for place in places for each in rounds]
    samples = pl.DataFrame(
        {
            "name": pl.Series([name for name in rows["name"] for _ in rounds], dtype=pl.String),
            SAMPLE: pl.Series(rounds * len(places), dtype=pl.Int64),
            TIME: pl.Series(times, dtype=pl.Float64).round(_DECIMALS),
        }
    )
    functions = rows["function"].fill_null("")
    rows = rows.with_columns(match_name=pl.Series(list(map(without_rust_hashes, functions)), dtype=pl.String))
    rows = rows.sort("total", INSTRUCTIONS, "name", descending=[True, True, False], nulls_last=True)
    key = pl.lit(workload).alias("workload")
    columns = ("name", INSTRUCTIONS, "binary", "origin", "demangled", "match_name")
    return rows.select(key, *columns), samples.select(key, pl.all())
