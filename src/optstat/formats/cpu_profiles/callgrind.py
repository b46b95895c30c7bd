"""Read the files of valgrind's callgrind and cachegrind, and of other profilers that write their format.

The "Callgrind Format Specification" in valgrind's manual defines it. Cachegrind writes a subset.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from optstat.formats.cpu_profiles.hotspots import event_metric, hotspot_run, standard_metric, with_callees
from optstat.formats.cpu_profiles.lines import TEXT, Lines
from optstat.formats.reading.marks import Format, plain_head
from optstat.formats.reading.request import Request
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of

_INSTRUCTIONS = "Ir"
_SPECIFICATIONS = ("ob", "cob", "fn", "cfn", "jfn", "fl", "fi", "fe", "cfi", "cfl", "jfi", "frfn", "rec")
_ASSOCIATIONS = ("calls", "rcalls", "jump", "jcnd")
_NO_NAME = r"^(\?\?\?|0x[0-9a-fA-F]+( .*)?)?$"
# Callgrind appends the depth of a recursion and the callers, each after a quote. A lifetime of Rust, as in
# `for<'a> fn(&'a u8)`, has one too.
_CONTEXT = r"([^<&( ])'.*|'\d.*"
_BATCH = 1 << 17  # lines, which take up to a kilobyte each while they are split into their costs
_LEAST_MISSING_SHARE = 0.001  # Callgrind's own summary is often a few events above its lines.
# Valgrind counts or simulates these, so they are the same in each run of a deterministic program.
_COUNTED_EVENTS = {
    "Dr": "Reads of data",
    "Dw": "Writes of data",
    "I1mr": "Simulated misses of the first-level instruction cache",
    "D1mr": "Simulated read misses of the first-level data cache",
    "D1mw": "Simulated write misses of the first-level data cache",
    "ILmr": "Simulated instruction misses of the last-level cache",
    "DLmr": "Simulated read misses of the last-level cache",
    "DLmw": "Simulated write misses of the last-level cache",
    "Bc": "Conditional branches",
    "Bcm": "Simulated mispredictions of conditional branches",
    "Bi": "Indirect branches",
    "Bim": "Simulated mispredictions of indirect branches",
    "Ge": "Atomic instructions",
    "sysCount": "System calls",
}


@dataclass
class _Part:
    """A _Part is one dump in a file, such as one thread's. It starts at its `events:` line."""

    line: int
    events: list[str]
    positions: int  # how many numbers of a cost line come before the costs
    claims: dict[str, tuple[int, str]] = field(default_factory=dict)  # line and text of `summary`, `totals`


@dataclass(frozen=True)
class _Header:
    """A _Header holds what the `key: value` lines of a file say: its parts, and all values of each key."""

    parts: list[_Part]
    values: dict[str, list[str]]

    @property
    def is_callgrinds(self) -> bool:
        return any(creator.startswith("callgrind-") for creator in self.values.get("creator", ()))

    @property
    def is_cachegrinds(self) -> bool:
        return set(self.values) - {"summary"} == {"desc", "cmd", "events"}

    @property
    def events(self) -> list[str]:
        return list(dict.fromkeys(event for part in self.parts for event in part.events))


_HEADER_LINES = rb"((#.*|[a-z]+:.*|[ \t]*)\n){0,200}"
_CALLGRIND = rb"# callgrind format\b|%s?events:.*\n%s(f[lin]=|ob=|totals:)" % (_HEADER_LINES, _HEADER_LINES)


def _is_callgrind(_: Path, head: bytes) -> bool:
    """Return whether a file has callgrind's mark, or a header that names the events and then a function."""
    return bool(re.match(_CALLGRIND, plain_head(head)))


FORMAT = Format(_is_callgrind)


def read(request: Request) -> list[Run]:
    """Read a callgrind or cachegrind file, and return one Run with each function's own cost of each event."""
    lines = Lines.read(request.path)
    header = _header(lines)
    costs, warnings = _self_costs(lines, header)
    metrics = {_column(event): _metric(event) for event in header.events}
    if len({metric.name for metric in metrics.values()}) < len(metrics):
        raise OptstatError(f"{request.path}: two of the events {some_of(header.events)} have the same name")
    costs = costs.rename({column: metric.name for column, metric in metrics.items()})
    if jumps := lines.frame.filter(TEXT.str.contains("^(jump|jcnd)=")).height:
        warnings.append(f"passed over the counts of {counted(jumps, 'jump')}")
    meta = {"warnings": warnings + _partial_run_warnings(header)}
    command = {"command": header.values["cmd"][0]} if "cmd" in header.values else {}
    run = hotspot_run(request, costs, list(metrics.values()), meta | command)
    return [with_callees(run, _calls(lines, header))]


def instructions_by_function(path: Path) -> pl.DataFrame:
    """Read a callgrind file, and return the instructions that each function executed, without its callees.

    The columns are `object` (the binary's path), `function` and `instructions`. The first two are null where
    valgrind had no name. A function has one row for all its recursion depths, callers, inlined files and
    threads; a piece such as `f.cold` has its own. Raise if the file is cut short or does not add up.
    """
    lines = Lines.read(path)
    header = _header(lines)
    if _INSTRUCTIONS not in header.events:
        raise OptstatError(f"{path}: counts no instructions")
    costs, _ = _self_costs(lines, header)
    return costs.select("object", "function", instructions=pl.col(_column(_INSTRUCTIONS)).cast(pl.Int64))


def _column(event: str) -> str:
    """Return the name of the column for an event's costs, which no other column has."""
    return f"cost of {event}"


def _metric(event: str) -> Metric:
    """Return the Metric for an event. One that valgrind is not known to count may be a time, so is noisy."""
    if event == _INSTRUCTIONS:
        return standard_metric("self_instructions")
    if event in _COUNTED_EVENTS:
        return event_metric(event, f"{_COUNTED_EVENTS[event]}, in the function itself.", noisy=False)
    return event_metric(event, f"The file's event {event}, in the function itself.", noisy=True, unit="")


def _header(lines: Lines) -> _Header:
    """Collect the `key: value` lines of a file, wherever they are. Raise if none names the events."""
    header = _Header([], {})
    positions = 1
    early_claims: dict[str, tuple[int, str]] = {}
    for line, text in lines.frame.filter(TEXT.str.contains(r"^[a-z]+:")).rows():
        key, _, value = text.partition(":")
        header.values.setdefault(key, []).append(value.strip())
        if key == "events":
            events = value.split()
            if not events or len(set(events)) < len(events):
                raise OptstatError(f"{lines.path}:{line}: expected the names of events, each once")
            header.parts.append(_Part(line, events, positions, early_claims))
            early_claims = {}
        elif key == "positions":
            positions = len(value.split())
            if header.parts and _is_in_header(lines, header.parts[-1], line):
                header.parts[-1].positions = positions
        elif key in ("summary", "totals"):
            (header.parts[-1].claims if header.parts else early_claims)[key] = (line, value)
        elif key == "version" and not re.fullmatch(r"\s*[01](\..*)?", value):
            raise OptstatError(f"{lines.path}:{line}: only version 1 of callgrind's format is known")
    if not header.parts:
        raise OptstatError(f"{lines.path}: has no `events:` line; is it cut short, or no callgrind file?")
    return header


def _is_in_header(lines: Lines, part: _Part, line: int) -> bool:
    """Return whether the line with this number comes before the first function and the totals of a part."""
    between = lines.frame["text"][part.line : line]
    return not between.str.contains(r"^(fn=|totals:)").any()


def _self_costs(lines: Lines, header: _Header) -> tuple[pl.DataFrame, list[str]]:
    """Return each function's own costs over all parts, and warnings. Raise if they miss the file's totals.

    The columns are `object`, `function` and one for each event.
    """
    _check_is_whole(lines, header)
    cost_lines = _cost_lines(lines, header)
    starts = cost_lines["line"].search_sorted(pl.Series([part.line for part in header.parts])).to_list()
    lines.refuse(cost_lines[: starts[0]], "a cost comes before the `events:` line")
    sums, warnings = [], []
    for part, start, end in zip(header.parts, starts, [*starts[1:], cost_lines.height], strict=True):
        batches = [cost_lines[first : min(first + _BATCH, end)] for first in range(start, end + 1, _BATCH)]
        sums.append(pl.concat(_summed_costs(lines, batch, part) for batch in batches))
        warnings += _check_totals(lines, header, part, sums[-1])
    if not any("totals" in part.claims or header.is_cachegrinds for part in header.parts):
        warnings += lines.truncation_warnings
    costs = pl.concat(sums, how="diagonal").group_by("object", "function", maintain_order=True).sum()
    return costs.filter(pl.any_horizontal(pl.exclude("object", "function") != 0)), warnings


def _check_is_whole(lines: Lines, header: _Header) -> None:
    """Raise if a file of valgrind's lacks a line with which valgrind ends each part."""
    last = "totals" if header.is_callgrinds else "summary" if header.is_cachegrinds else None
    has_bare_header = header.is_callgrinds and len(header.values.get("part", ())) > len(header.parts)
    if has_bare_header or (last and any(last not in part.claims for part in header.parts)):
        raise OptstatError(f"{lines.path}: is cut short: it does not end with a `{last}:` line")


def _cost_lines(lines: Lines, header: _Header) -> pl.DataFrame:
    """Return the lines that give a function's own cost, each with its `object` and `function`."""
    key = pl.col("key")
    body = lines.frame.filter(TEXT != "", ~TEXT.str.starts_with("#")).with_columns(
        is_cost=TEXT.str.contains(r"^[0-9+*-]")
    )
    others = body.filter(~pl.col("is_cost"), ~TEXT.str.contains(r"^[a-z]+:"))
    others = others.select("line", TEXT.str.splitn("=", 2).struct.rename_fields(["key", "value"])).unnest(
        "text"
    )
    is_known = key.is_in([*_SPECIFICATIONS, *_ASSOCIATIONS]) & pl.col("value").is_not_null()
    lines.refuse(others.filter(~is_known), "not a line of a callgrind file")
    # The line after a call has the cost of the callee.
    body = body.with_columns(is_call=TEXT.str.contains("^r?calls="))
    has_no_cost = pl.col("is_call") & ~pl.col("is_cost").shift(-1, fill_value=False)
    lines.refuse(body.filter(has_no_cost), "no cost follows this call; is the file cut short?")
    own = body.filter("is_cost", ~pl.col("is_call").shift(1, fill_value=False)).select("line", "text")
    functions = _names(others, "fn", ["cfn", "jfn", "frfn"])
    # An object may lack a name: old versions of callgrind write an empty one.
    lines.refuse(functions.filter(pl.col("name").is_null()), "no earlier line gives this number a name")
    if header.is_callgrinds:
        functions = functions.with_columns(pl.col("name").str.replace(_CONTEXT, "$1"))
    for column, names in (("function", functions), ("object", _names(others, "ob", ["cob"]))):
        known = pl.when(~pl.col("name").str.contains(_NO_NAME)).then("name").alias(column)
        own = own.join_asof(names.select("line", known), on="line")
    return own


def _calls(lines: Lines, header: _Header) -> pl.DataFrame:
    """Return the `count` of each `calls=` line, with the symbols of its `caller` and its `callee`."""
    wanted = lines.frame.filter(TEXT.str.contains("^((c|j|fr)?fn|calls)="))
    fields = wanted.select("line", TEXT.str.splitn("=", 2).struct.rename_fields(["key", "value"])).unnest(
        "text"
    )
    count = pl.col("value").str.extract(r"^\s*(\d+)").cast(pl.Int64, strict=False)
    calls = fields.filter(key="calls").select("line", count=count)
    for column, key, sharing in (("caller", "fn", "cfn"), ("callee", "cfn", "fn")):
        name = pl.col("name").str.replace(_CONTEXT, "$1") if header.is_callgrinds else pl.col("name")
        names = _names(fields, key, [sharing, "jfn", "frfn"])
        calls = calls.join_asof(names.select("line", name.alias(column)), on="line")
    return calls.drop("line").drop_nulls()


def _names(specifications: pl.DataFrame, key: str, sharing: list[str]) -> pl.DataFrame:
    """Return the `line` and the full `name` of each specification with this key, such as `fn=(7)`.

    A line such as `fn=(7) main` gives a name a number. The lines with the keys in `sharing` do so as well.
    """
    value, number, name = pl.col("value").str.strip_chars_start(), pl.col("number"), pl.col("name")
    given = value.str.replace(r"^\(\d+\)\s*", "")
    names = (
        specifications.filter(pl.col("key").is_in([key, *sharing]))
        .with_columns(number=value.str.extract(r"^\((\d+)\)"), name=given)
        .with_columns(name=pl.when(number.is_null() | (name != "")).then(name))
        .with_columns(name.forward_fill().over("number"))
        .filter(key=key)
    )
    return names.select("line", "name")


def _summed_costs(lines: Lines, cost_lines: pl.DataFrame, part: _Part) -> pl.DataFrame:
    """Return the sums of a part's cost lines by `object` and `function`, with a column for each event."""
    number = r"(0x[0-9a-fA-F]{1,16}|[0-9]{1,20})"
    # Costs that are left out are 0, as is a dot in cachegrind's files. A difference of two files has signs.
    positions = rf"(\*|[+-]?{number})([ \t]+(\*|[+-]?{number})){{{max(part.positions - 1, 0)}}}"
    lines.refuse(
        cost_lines.filter(~TEXT.str.contains(rf"^{positions}([ \t]+(\.|-?{number}))*$")),
        "expected a position and whole numbers",
    )
    texts = cost_lines["text"]
    if texts.str.contains(r"\t|  ").any():
        texts = texts.str.replace_all(r"[ \t]+", " ")
    width = part.positions + len(part.events)
    *fields, surplus = texts.str.splitn(" ", width + 1).struct.unnest()
    lines.refuse(cost_lines.filter(surplus.is_not_null()), "there are more costs than events")
    costs = (
        _numbers(field).alias(_column(event))
        for event, field in zip(part.events, fields[part.positions :], strict=True)
    )
    return cost_lines.select("object", "function", *costs).group_by("object", "function").sum()


def _numbers(texts: pl.Series) -> pl.Series:
    """Return decimal or hexadecimal texts as integers that are wide enough for any sum, and others as 0."""
    numbers = texts.cast(pl.Int128, strict=False)
    if numbers.null_count() > texts.null_count():
        digits = texts.str.replace("0x", "", literal=True)
        numbers = numbers.fill_null(digits.str.to_integer(base=16, dtype=pl.Int128, strict=False))
    return numbers.fill_null(0)


def _check_totals(lines: Lines, header: _Header, part: _Part, sums: pl.DataFrame) -> list[str]:
    """Raise if a part's costs do not add up to its totals. Return a warning if they miss its summary.

    A summary may hold costs that belong to no function, except in cachegrind's files, where it is the total.
    """
    warnings = []
    for key, (line, text) in part.claims.items():
        if not re.fullmatch(r"(\s*(0x[0-9a-fA-F]{1,16}|-?[0-9]{1,30})\b)*", text):
            raise OptstatError(f"{lines.path}:{line}: expected whole numbers after `{key}:`")
        claimed = [int(word, 16 if "x" in word else 10) for word in text.split()]
        for event, total in zip(part.events, claimed + [0] * len(part.events), strict=False):
            found = int(sums[_column(event)].sum())
            mismatch = f"the functions have {found:,} of the event {event}, but `{key}:` says {total:,}"
            if found != total and (key == "totals" or header.is_cachegrinds):
                raise OptstatError(f"{lines.path}:{line}: {mismatch}; the file is damaged or cut short")
            if total - found > _LEAST_MISSING_SHARE * abs(total) and event == part.events[0]:
                warnings.append(f"{mismatch}; the rest is in no row")
    return warnings


def _partial_run_warnings(header: _Header) -> list[str]:
    """Return a warning if the file is one of several that callgrind wrote for a run."""
    if not header.is_callgrinds:
        return []
    parts, threads = header.values.get("part", ["1"]), set(header.values.get("thread", ()))
    triggers = [text for text in header.values.get("desc", ()) if text.startswith("Trigger:")]
    if "1" not in parts or (triggers and "Trigger: Program termination" not in triggers):
        return [f"this is only part {some_of(dict.fromkeys(parts))} of a run; `cat` joins callgrind's files"]
    if threads and len(header.parts) == 1:
        return [f"this is only thread {threads.pop()} of a run; if it had others, `cat` joins their files"]
    return []
