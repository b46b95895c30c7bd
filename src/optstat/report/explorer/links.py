"""Find the place in a page's explorer of each row that a table or a chart of its report names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

import polars as pl

from optstat.compare.metric_diff import MetricDiff
from optstat.report.dialects.blocks import Listed
from optstat.report.dialects.escaping import printable
from optstat.report.explorer.sheets import NUMBER, Sheet


@dataclass(frozen=True)
class Links:
    """Links gives addresses in the explorer. `ids` has the name that an address gives to each metric."""

    sheets: Sequence[Sheet]
    ids: Mapping[MetricDiff, str]

    def to_cells(self, listed: Listed) -> list[str | None]:
        """Return the address of each listed cell, or None for one that the explorer lacks."""
        addresses: list[str | None] = [None] * listed.cells.height
        sheet = next((each for each in self.sheets if listed.metric_diff in each.diffs), None)
        if sheet is not None:
            metric = self.ids.get(listed.metric_diff) or self.ids[sheet.diffs[0]]
            found = sheet.numbered(listed.cells.select(sheet.identity).with_row_index("line"))
            for line, number in found.select("line", NUMBER).rows():
                addresses[line] = _address(metric, sheet, number)
        return addresses

    def to_labels(self, labels: Sequence[str], metrics: Sequence[str]) -> list[str | None]:
        """Return the address of the row that each label names, in the metric beside it unless that is empty.

        A label that several rows share leads to a search. With several heads, one must start with its head.
        """
        addresses: list[str | None] = [None] * len(labels)
        asked = pl.DataFrame({"label": labels}, {"label": pl.String}).with_row_index("line")
        names_head = len({sheet.comparison.head for sheet in self.sheets}) > 1
        # A function in a profile leads to its code, if that was compared too.
        for sheet in sorted(self.sheets, key=lambda each: bool(each.traits.breakdown)):
            own = {
                name: self.ids[each]
                for each in sheet.diffs
                if each in self.ids
                for name in (each.metric.name, f"{sheet.table}.{each.metric.name}")
            }
            head = [pl.lit(printable(sheet.comparison.head))] * names_head
            others = [sheet.labels[key] for key in sheet.pairing.keys if key != sheet.main_key]
            for words in ([*head, sheet.names], [*head, *others, sheet.names]):
                spelt = pl.select(label=pl.concat_str(words, separator=" ", ignore_nulls=True))
                found = asked.join(spelt.with_row_index(NUMBER), on="label").group_by("line").agg(NUMBER)
                for line, numbers in found.rows():
                    if addresses[line] is None and (not metrics[line] or metrics[line] in own):
                        metric = own.get(metrics[line]) or self.ids[sheet.diffs[0]]
                        addresses[line] = _address(metric, sheet, numbers[0], is_search=len(numbers) > 1)
        return addresses


def _address(metric: str, sheet: Sheet, number: int, *, is_search: bool = False) -> str:
    """Return the address of a sheet's row, or of the search for its name."""
    row = {"in": sheet.places[number], "row": sheet.distinct_names[number]}
    return "#" + urlencode(
        {"view": "explore", "metric": metric, **({"q": sheet.names[number]} if is_search else row)}
    )
