"""The dialects for programs: JSON, JSON Lines and CSV. Integers of any width stay exact in them."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from optstat.report.dialects.escaping import printable

OUTPUT_VERSION = 1
# JSON lets these through as they are, yet they act on terminals or end a line for some readers.
_ACTIVE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")
_ACTIVE_IN_CSV = [chr(code) for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n"]
_FORMULA_START = r"^(\s*[=+\-@]|\t)"


@dataclass(frozen=True)
class Rows:
    """Frames that stand in a JSON document for one array, which has an object for each of their rows."""

    frames: Iterable[pl.DataFrame]


def with_table_column(frame: pl.DataFrame, table: str) -> pl.DataFrame:
    """Return the frame with a first column `table`, which has the table's name in every row."""
    return frame.with_columns(table=pl.lit(table)).select("table", pl.exclude("table"))


def json_lines(parts: Iterable[pl.DataFrame | dict[str, Any]]) -> str:
    """Return JSON Lines with an object for each row of each frame, and one for each dictionary."""
    text = "".join(
        json.dumps(part) + "\n" if isinstance(part, dict) else part.write_ndjson() for part in parts
    )
    is_harmless = text.isascii() and "\x7f" not in text
    return text if is_harmless else _ACTIVE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_document(fields: dict[str, Any]) -> str:
    """Return the text of a JSON object with the key `version` (of the output format), then the `fields`."""
    return _encoded({"version": OUTPUT_VERSION, **fields}) + "\n"


def csv_text(frames: Sequence[pl.DataFrame]) -> str:
    """Return the rows of all frames as one CSV table, which has the columns of them all."""
    as_text = [
        frame.with_columns(_safe_for_spreadsheets(pl.col(pl.String))).cast(pl.String) for frame in frames
    ]
    if not as_text:
        return ""
    table = pl.concat(as_text, how="diagonal")
    header = pl.DataFrame([table.columns], orient="row").select(_safe_for_spreadsheets(pl.all()))
    return header.write_csv(include_header=False) + table.write_csv(include_header=False)


def _safe_for_spreadsheets(text: pl.Expr) -> pl.Expr:
    """Return an expression that makes a column of text safe to open as CSV in a spreadsheet.

    Control characters other than tab and newline become backslash escapes. Text that a spreadsheet would run
    as a formula, such as `=A1`, gets a `'` in front.
    """
    visible = text.str.replace_many(_ACTIVE_IN_CSV, [printable(control) for control in _ACTIVE_IN_CSV])
    return visible.str.replace(_FORMULA_START, "'${1}")


def _encoded(value: object) -> str:
    """Return a value as JSON text, with null in place of NaN and infinities.

    A `Rows` object, which wraps data frames, becomes an array with an object for each row.
    """
    if isinstance(value, Rows):
        return "[" + json_lines(value.frames).rstrip("\n").replace("\n", ",\n") + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: {_encoded(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",\n".join(map(_encoded, value)) + "]"
    return "null" if isinstance(value, float) and not math.isfinite(value) else json.dumps(value)
