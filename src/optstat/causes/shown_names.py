"""Find the rows that a name stands for which a report has shortened, so that people can paste it."""

import re

import polars as pl

from optstat.code.functions.readable import told_apart
from optstat.model.text.name_folding import GAP
from optstat.model.text.name_parts import parts_of
from optstat.model.text.short_names import SENTENCE_WIDTH, shortened, spellings_of


def rows_shown_as(wanted: str, spellings: pl.DataFrame) -> pl.Series:
    """Return the positions of the rows that a report could print as `wanted`, alone or after `MODULE:`.

    `spellings` has each row's `name`, its `shown` name and its `qualified` one, which ends with the `name`.
    """
    words = re.findall(r"\w+", parts_of(wanted).own_name.rpartition(GAP)[2].rpartition(":")[2])
    rows = spellings.with_row_index("row").drop_nulls(["name", "shown"])
    rows = rows.filter(pl.col("shown").str.contains(words[0] if words else "", literal=True))
    if GAP not in wanted:
        rows = rows.filter(pl.col("shown") != pl.col("name"))
    exact, folded = [], []
    for (row, name, qualified), shown in zip(
        rows.select("row", "name", "qualified").rows(), told_apart(rows["name"], rows["shown"]), strict=True
    ):
        texts = [start + text for start in ("", qualified.removesuffix(name)) for text in spellings_of(shown)]
        if wanted in texts:
            exact.append(row)
        elif GAP in wanted and any(_folds_to(text, wanted) for text in texts):
            folded.append(row)
    return pl.Series(exact or folded, dtype=pl.UInt32)


def _folds_to(text: str, wanted: str) -> bool:
    """Whether `text` starts like `wanted`, and has in their order the pieces between its gaps."""
    first, *others = wanted.split(GAP)
    place = len(first) if text.startswith(first) else -1
    for piece in others:
        if place < 0 or (place := text.find(piece, place + 1)) < 0:
            return False
        place += len(piece)
    return True


def listed_names(candidates: pl.DataFrame, most: int) -> list[str]:
    """Return a text by which to ask for each of some rows, of which the first `most` are shortened.

    `candidates` is as for `rows_shown_as`. The module is named only if the names alone are ambiguous.
    """
    names = candidates["name"].fill_null("")
    texts = told_apart(names, candidates["shown"].fill_null(""))
    is_ambiguous = len(set(texts)) < len(texts)
    texts[:most] = shortened(texts[:most], SENTENCE_WIDTH, overflow=SENTENCE_WIDTH)
    if not is_ambiguous:
        return texts
    starts = (whole.removesuffix(name) for whole, name in zip(candidates["qualified"], names, strict=True))
    return [start + text for start, text in zip(starts, texts, strict=True)]
