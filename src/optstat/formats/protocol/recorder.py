"""Write the report protocol from Python.

This module imports nothing heavy, so that a compiler wrapper starts quickly.
"""

import json
import os
from collections.abc import Mapping
from typing import Any, Self

from optstat.formats.protocol.lines import parse_line
from optstat.formats.reading.json_lines import parse_object
from optstat.model.columns import Aggregation, Direction, Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry

REPORT_VARIABLE = "OPTSTAT_REPORT"


class Recorder:
    """A Recorder appends lines of the report protocol to `path`, or to the file named in OPTSTAT_REPORT.

    With neither, every call is still checked but nothing is written, so a compiler can always record. Each
    line is one append, so several processes may share a file and there is nothing to close.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = path if path is not None else os.environ.get(REPORT_VARIABLE) or None
        self._declared = Registry()

    def meta(self, **fields: Any) -> None:
        """Record metadata about the system being measured, such as `commit="abc123"`.

        The field `system` is special: after `meta(system="clang")`, later measurements belong to the system
        called `clang`.
        """
        self._write({"meta": fields})

    def declare(
        self,
        name: str,
        *,
        unit: str = "",
        better: Direction | None = None,
        aggregate: Aggregation | None = "sum",
        noisy: bool = False,
        floor: float | None = None,
        description: str = "",
        info: bool = False,
        of_build: bool = False,
    ) -> None:
        """Declare how the metric `name` behaves or, with `info`, declare `name` as a column of text.

        `better` says whether `lower` or `higher` values are good. `aggregate` says how rows are combined into
        a total, and None means that there is no total. Values below `floor` are raised to it before ratios
        are taken. A `noisy` metric varies from run to run. `of_build` marks a metric of the build, such as
        compile time, which may really change even where the generated code is the same.
        """
        metric = {"unit": unit, "better": better, "aggregate": aggregate, "noisy": noisy, "floor": floor}
        if of_build:  # left out otherwise, since the first release refuses a field that it does not know
            metric["of_build"] = True
        fields = {"info": True} if info else metric
        self._write({"declare": name, **fields, "description": description})

    def record(
        self,
        table: str,
        key: Mapping[str, str | int],
        values: Mapping[str, Any],
        *,
        sample: int | None = None,
        dims: Mapping[str, int] | None = None,
    ) -> None:
        """Write measurements for the row of `table` that `key` identifies, such as `{"name": "parse"}`.

        `values` maps each column's name to a number, text, None, or a list or array of numbers. `sample` is
        the number of the repeat, if the measurement is repeated. `dims` places the values within a metric
        that has several for each row, as in `{"core": 3}`.
        """
        place = {"sample": sample, "dims": dims and dict(dims)}
        given = {name: value for name, value in place.items() if value is not None}
        self._write({"table": table, "key": dict(key), **given, "values": dict(values)})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Do nothing, because every line has already been written."""

    def _write(self, entry: dict[str, Any]) -> None:
        """Append `entry` to the report file as one JSON line, and raise if it is not a valid report line.

        If the Recorder has no file, the entry is only checked.
        """
        line = json.dumps(entry, default=_plain)
        if isinstance(parsed := parse_line(parse_object(line)), Metric | Info):
            self._declared.declare(parsed)
        if self.path is not None:
            with open(self.path, "ab", buffering=0) as report:
                report.write(line.encode() + b"\n")


def _plain(value: Any) -> Any:
    """Convert a NumPy array or number for `json.dumps`, and raise for any other type."""
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise OptstatError(
        f"cannot record a {type(value).__name__}; give a number, text, None or a list of numbers"
    )
