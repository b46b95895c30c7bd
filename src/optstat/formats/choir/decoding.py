"""Decode the lines of a `choir.versus/v2` file into frames, with a column for each field."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import polars as pl

from optstat.formats.choir import lines as fields
from optstat.formats.choir.lines import ChoirLine
from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.formats.reading.request import read_text
from optstat.model.errors import OptstatError

_BATCH = 2048  # This many lines stay in the processor's cache until they are in columns.
_MOST = 2**63 - 1  # msgspec can check no wider bounds


class _Kind:
    """A _Kind decodes the rows or the traces of a file, and collects them in a frame.

    Its record follows from the kind's layout. It admits nothing that `checked` would refuse for its type.
    """

    def __init__(self, kind: str, *overrides: tuple[Any, ...]) -> None:
        members: dict[str, tuple[Any, ...]] = {}
        self._schema: dict[str, Any] = {}
        for name, allowed in fields.LAYOUTS[kind].items():
            if isinstance(allowed, range):
                bounds = msgspec.Meta(ge=max(allowed[0], -_MOST), le=min(allowed[-1], _MOST))
                default = (0,) if name in fields.ZERO_WHEN_UNSET else ()
                members[name] = (name, Annotated[int, bounds], *default)
                self._schema[name] = pl.Int128 if allowed[0] < 0 else pl.UInt64
            else:
                members[name] = (name, allowed)
                self._schema[name] = allowed
        for member in (("schema", Literal["choir.versus/v2"]), *overrides):
            members[member[0]] = member
            self._schema[member[0]] = float if member[0] == fields.THROUGHPUT else str
        self._record = msgspec.defstruct(
            kind, members.values(), kw_only=True, forbid_unknown_fields=True, gc=False
        )
        self.decode: Callable[[str], Any] = msgspec.json.Decoder(self._record).decode
        self.pending: list[Any] = []
        self._frames: list[pl.DataFrame] = []

    def record_of(self, line: ChoirLine) -> Any:
        """Return the record of a checked line."""
        given = {name: line[name] for name in self._schema if name in line}
        if fields.THROUGHPUT in given:
            given[fields.THROUGHPUT] = float(given[fields.THROUGHPUT])
        return self._record(**given)

    def flush(self) -> None:
        """Turn the pending records into columns."""
        if self.pending:
            columns = zip(*map(msgspec.structs.astuple, self.pending), strict=True)
            named = zip(self._schema.items(), columns, strict=True)
            self._frames.append(
                pl.DataFrame(
                    [
                        pl.Series(name, values, dtype)
                        for (name, dtype), values in named
                        if name not in ("schema", "event", "unit")
                    ]
                )
            )
            self.pending.clear()

    def by_system(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each system with the frame of its lines."""
        if self._frames:
            for (system,), frame in pl.concat(self._frames).partition_by("system", as_dict=True).items():
                yield system, frame.rechunk()


@dataclass
class SystemLines:
    """SystemLines holds one system's lines of a Choir file.

    `numbers` and `texts` have every line as it stands. `frames` has those of the kinds "row" and "trace", if
    there are any. `undefined` counts, for the same kinds, the numbers in fields that the format lacks.
    """

    numbers: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    meta: list[ChoirLine] = field(default_factory=list)
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    undefined: dict[str, Counter[str]] = field(default_factory=lambda: {"row": Counter(), "trace": Counter()})


def decoded_systems(path: Path) -> dict[str, SystemLines]:
    """Return the lines of each system in a Choir file. Raise for the first line that is invalid."""
    throughput = Annotated[float, msgspec.Meta(ge=0, le=_MOST)]
    rows = _Kind("row", (fields.THROUGHPUT, throughput, 0.0), ("note", str, ""))
    traces = _Kind("trace", ("event", Literal["compile_trace"]))
    kinds = {"row": rows, "trace": traces}
    systems: dict[str, SystemLines] = defaultdict(SystemLines)
    lines = numbered_lines(read_text(path))
    while batch := list(islice(lines, _BATCH)):
        for number, text in batch:
            kind = traces if '"compile_trace"' in text else rows
            try:
                record = kind.decode(text)
            except msgspec.DecodeError:
                record = None
            if record is not None and (kind is traces or fields.UNITS.get(record.metric) == record.unit):
                system = systems[record.system]
                kind.pending.append(record)
            else:
                # The line is faulty, or is meta, or has a huge number or a field of its own.
                line = _checked(text, path, number)
                system, name = systems[line["system"]], fields.kind_of(line)
                if name == "meta":
                    system.meta.append(line)
                else:
                    kinds[name].pending.append(kinds[name].record_of(line))
                    system.undefined[name].update(fields.undefined_numbers(line))
            system.numbers.append(number)
            system.texts.append(text)
        rows.flush()
        traces.flush()
    for name, kind in kinds.items():
        for system_name, frame in kind.by_system():
            systems[system_name].frames[name] = frame
    return systems


def _checked(text: str, path: Path, number: int) -> ChoirLine:
    """Return a line in normal form, or raise an error that names it."""
    try:
        return fields.checked(parse_object(text))
    except OptstatError as error:
        raise OptstatError(f"{path}:{number}: {error}") from None
