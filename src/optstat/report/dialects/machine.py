"""JSON, JSON Lines and CSV from frames. Polars writes the rows; integers of any width stay exact."""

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
    """In a JSON document: an array with an object for each row of some frames."""

    frames: Iterable[pl.DataFrame]


def json_lines(frames: Iterable[pl.DataFrame]) -> str:
    text = "".join(frame.write_ndjson() for frame in frames)
    is_harmless = text.isascii() and "\x7f" not in text
    return text if is_harmless else _ACTIVE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def json_document(fields: dict[str, Any]) -> str:
    return _encoded({"version": OUTPUT_VERSION, **fields}) + "\n"


def csv_text(frames: Sequence[pl.DataFrame]) -> str:
    """One table with the columns of all frames. Text that a spreadsheet would run gets a leading quote."""
    as_text = [frame.with_columns(_inert(pl.col(pl.String))).cast(pl.String) for frame in frames]
    if not as_text:
        return ""
    table = pl.concat(as_text, how="diagonal")
    header = pl.DataFrame([table.columns], orient="row").select(_inert(pl.all()))
    return header.write_csv(include_header=False) + table.write_csv(include_header=False)


def _inert(text: pl.Expr) -> pl.Expr:
    visible = text.str.replace_many(_ACTIVE_IN_CSV, [printable(control) for control in _ACTIVE_IN_CSV])
    return visible.str.replace(_FORMULA_START, "'${1}")


def _encoded(value: object) -> str:
    if isinstance(value, Rows):
        return "[" + json_lines(value.frames).rstrip("\n").replace("\n", ",\n") + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: {_encoded(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",\n".join(map(_encoded, value)) + "]"
    return "null" if isinstance(value, float) and not math.isfinite(value) else json.dumps(value)
