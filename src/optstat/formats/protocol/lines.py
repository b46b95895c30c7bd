"""Parse and check single lines of the report protocol: meta, declarations and values.

This module imports nothing heavy, because compiler wrappers load it through the Recorder.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from optstat.model.catalog import STATUSES
from optstat.model.columns import Column, Info, Metric, check_column_name
from optstat.model.errors import OptstatError

VECTOR_DIMENSION = "index"
LARGEST_INDEX = 2**63 - 2  # a dimension's size, which is one more, must fit in 64 bits
_INTEGER_LIMIT = 10**38
_METRIC_FIELDS = ("unit", "better", "aggregate", "noisy", "of_build", "floor", "description", "type")
_FIELDS = {
    "meta": ("meta",),
    "declare": ("declare", "info", *_METRIC_FIELDS),
    "values": ("table", "key", "sample", "dims", "values"),
}


class Values(NamedTuple):
    """A Values is a checked line that gives values for one key of one table.

    `sample` numbers a repeated measurement, and `dims` has the index in each dimension.
    """

    table: str
    key: dict[str, str | int]
    sample: int | None
    dims: dict[str, int]
    values: dict[str, Any]


Line = dict[str, Any] | Column | Values


def parse_line(entry: Mapping[str, Any]) -> Line:
    """Check one parsed line of optstat's JSON Lines report format, and return what it holds.

    A line with `meta` gives a dict of metadata. A line with `declare` gives a Metric, or an Info for a text
    column. A line with `values` gives a Values. Raise if the line is invalid.
    """
    kinds = [kind for kind in _FIELDS if kind in entry]
    if len(kinds) != 1:
        raise OptstatError('a line needs exactly one of "values", "declare" and "meta"')
    for name in entry:
        if name not in _FIELDS[kinds[0]]:
            raise OptstatError(f'unknown field "{name}"; this line may have: {", ".join(_FIELDS[kinds[0]])}')
    if "meta" in entry:
        return _meta(entry)
    return _declaration(entry) if "declare" in entry else _values(entry)


def _object(entry: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the field `name` of a line, and raise unless it is a JSON object."""
    value = entry.get(name)
    if not isinstance(value, dict):
        raise OptstatError(f'"{name}" must be an object')
    return value


def _meta(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metadata in the `meta` field of a parsed report line, and raise if it is invalid."""
    meta = _object(entry, "meta")
    for name in ("system", "hash_scheme"):
        if name in meta and not (isinstance(meta[name], str) and meta[name]):
            raise OptstatError(f'"{name}" must be text that is not empty')
    warnings = meta.get("warnings", [])
    if not isinstance(warnings, list) or not all(isinstance(warning, str) for warning in warnings):
        raise OptstatError('"warnings" must be a list of texts')
    try:
        json.dumps(meta, allow_nan=False)
    except ValueError:
        raise OptstatError('"meta" holds a number that is not finite') from None
    return meta


def _declaration(entry: Mapping[str, Any]) -> Column:
    """Check a `declare` line, and return the metric or the info field that it declares."""
    fields = {name: entry[name] for name in _METRIC_FIELDS if name in entry}
    if not isinstance(entry.get("info", False), bool):
        raise OptstatError('"info" must be true or false')
    if entry.get("info"):
        if extra := fields.keys() - {"description"}:
            raise OptstatError(f'an info field has no "{min(extra)}"')
        return Info(entry["declare"], **fields)
    for name in ("better", "aggregate", "type"):
        if isinstance(fields.get(name), str):
            fields[name] = None if fields[name].lower() == "none" else fields[name].lower()
    if fields.get("unit", "") is None:
        del fields["unit"]
    return Metric(entry["declare"], **fields)


def _values(entry: Mapping[str, Any]) -> Values:
    """Check a parsed report line that holds measurements, and return it as a Values. Raise if it is invalid.

    Null fields of the line's `key` are dropped, and a `status` among its values is put in lower case.
    """
    table = entry.get("table")
    sample = entry.get("sample")
    if not isinstance(table, str) or not table:
        raise OptstatError('"table" must name a table, such as "function"')
    key = {
        name: _key_value(name, value) for name, value in _object(entry, "key").items() if value is not None
    }
    if not key:
        raise OptstatError('"key" needs at least one field, such as "name"')
    dims = {} if entry.get("dims") is None else _object(entry, "dims")
    indexes = list(dims.items())
    if sample is not None:
        indexes.append(("sample", sample))
    for name, index in indexes:
        if type(index) is not int or not 0 <= index <= LARGEST_INDEX:
            raise OptstatError(f'"{name}" must be a whole number from 0, not {json.dumps(index)}')
    values = _object(entry, "values")
    for name in (*key, *dims, *values):
        check_column_name(name)
    for name, value in values.items():
        _check_value(name, value, dims)
    if isinstance(status := values.get("status"), str):
        values["status"] = status.lower()
    if values.get("status") not in (None, *STATUSES):
        raise OptstatError(f'"status" must be one of {", ".join(STATUSES)}, not {json.dumps(status)}')
    return Values(table, key, sample, dims, values)


def _key_value(name: str, value: object) -> str | int:
    """Return a key field as text or a 64-bit integer. Any other number or a boolean becomes its JSON text."""
    if isinstance(value, list | dict):
        raise OptstatError(f'key "{name}" must be text or a number')
    if isinstance(value, str) or (type(value) is int and abs(value) <= LARGEST_INDEX):
        return value
    return json.dumps(value)


def _check_value(name: str, value: object, dims: Mapping[str, int]) -> None:
    """Raise unless the value reported for the column `name` is text, null, a number or a list of numbers.

    Floats must be finite, and integers may have at most 38 digits. A list may contain nulls. `dims` has the
    dimensions that the value's line gives, such as `{"core": 3}`. A list is refused if `dims` has one called
    `index`, because that name is needed for the positions in the list.
    """
    if isinstance(value, list) and VECTOR_DIMENSION in dims:
        raise OptstatError(
            f'"{name}" is a list, so the line cannot also have the dimension "{VECTOR_DIMENSION}"'
        )
    if isinstance(value, str):
        return
    for item in value if isinstance(value, list) else (value,):
        if item is None:
            continue
        if not isinstance(item, int | float):
            raise OptstatError(f'"{name}" must be a number, text, a list of numbers or null')
        if not abs(item) < (math.inf if isinstance(item, float) else _INTEGER_LIMIT):
            raise OptstatError(
                f'"{name}" is too large: integers may have 38 digits, and floats must be finite'
            )
