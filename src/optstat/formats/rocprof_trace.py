"""rocprofv3's kernel trace: the CSV, and `results.json`."""

import csv
import io
from typing import Any

import polars as pl

from optstat.formats.dispatches import dispatch_run
from optstat.formats.json_lines import parse_document
from optstat.formats.request import Request, read_text
from optstat.model.errors import OptstatError
from optstat.model.run import Run

_SCHEMA = pl.Schema(
    {"name": pl.String, "device": pl.String, "queue": pl.String, "start": pl.Int64, "end": pl.Int64}
)
_COLUMNS = dict(
    zip(_SCHEMA, ("Kernel_Name", "Agent_Id", "Queue_Id", "Start_Timestamp", "End_Timestamp"), strict=True)
)
_OPTIONAL = ("device", "queue")


def read(request: Request) -> list[Run]:
    events = _from_json(request) if request.format == "rocprof-json" else _from_csv(request)
    if not events.height:
        raise OptstatError(f"{request.path}: holds no kernel dispatch; record with --kernel-trace")
    start, end = pl.col("start"), pl.col("end")
    timed = events.sort("start", maintain_order=True).with_columns(
        duration_ns=pl.when(start > 0, end >= start).then(end - start)
    )
    return [dispatch_run(request, timed, [])]


def _from_csv(request: Request) -> pl.DataFrame:
    lines = read_text(request.path).split("\n")
    skipped = next((number for number, line in enumerate(lines) if "kernel_name" in line.lower()), 0)
    separator = max(",;\t", key=lines[skipped].count)
    numbered = [
        (n, line) for n, line in enumerate(lines[skipped:], skipped + 1) if line.strip(f'{separator} "')
    ]
    try:
        text = io.StringIO("\n".join(line for _, line in numbered))
        table = pl.read_csv(text, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        table = pl.DataFrame()
    if table.height != len(numbered) - 1 or not table.width:
        raise OptstatError(
            f"{request.path}:{_first_broken(numbered, separator)}: a broken quote, or too many fields"
        )
    spelled = {name.strip().lower(): name for name in table.columns}
    columns = []
    for name, source in _COLUMNS.items():
        if source.lower() not in spelled and name not in _OPTIONAL:
            raise OptstatError(f"{request.path}:{skipped + 1}: the column '{source}' is missing")
        if source.lower() in spelled:
            columns.append(
                table[spelled[source.lower()]].str.strip_chars().cast(_SCHEMA[name], strict=False).alias(name)
            )
            if columns[-1].has_nulls() and name not in _OPTIONAL:
                fault = "empty" if name == "name" else "not a whole number"
                line = numbered[columns[-1].is_null().arg_true()[0] + 1][0]
                raise OptstatError(f"{request.path}:{line}: '{source}' is {fault}")
    last = table[table.columns[-1]]
    if table.height and last[-1] is None and (last.count() or last.name.strip()):
        raise OptstatError(f"{request.path}:{numbered[-1][0]}: fields are missing; is the file cut short?")
    return pl.DataFrame(columns)


def _first_broken(numbered: list[tuple[int, str]], separator: str) -> int:
    widths = []
    for number, line in numbered:
        try:
            widths.append(len(next(csv.reader([line], delimiter=separator, strict=True))))
        except csv.Error:
            return number
        if widths[-1] != widths[0]:
            return number
    return 1


def _from_json(request: Request) -> pl.DataFrame:
    document, rows, place = parse_document(request.path), list[tuple[Any, ...]](), "the top"
    try:
        for number, process in enumerate(document["rocprofiler-sdk-tool"]):
            place = f"process {number}"
            names = {
                s["kernel_id"]: s.get("formatted_kernel_name") or s["kernel_name"]
                for s in process["kernel_symbols"]
            }
            agents = {
                a["id"]["handle"]: f"Agent {a['logical_node_id']}"
                for a in process.get("agents", ())
                if "logical_node_id" in a
            }
            for index, record in enumerate(process["buffer_records"]["kernel_dispatch"]):
                place, info = f"process {number}, dispatch {index}", record["dispatch_info"]
                agent, queue = (info.get(name, {}).get("handle") for name in ("agent_id", "queue_id"))
                times = record["start_timestamp"], record["end_timestamp"]
                if not all(type(time) is int and 0 <= time < 2**63 for time in times):
                    raise OptstatError(
                        f"{request.path}: {place}: a timestamp is not a whole number of 0 or more"
                    )
                name = str(names.get(info["kernel_id"], f"kernel_id={info['kernel_id']}"))
                rows.append((name, agents.get(agent, str(agent)), str(queue), *times))
    except KeyError as error:
        raise OptstatError(f"{request.path}: {place}: has no {error}") from None
    except (TypeError, AttributeError):
        raise OptstatError(f"{request.path}: {place}: not laid out as rocprofv3's results.json") from None
    return pl.DataFrame(rows, _SCHEMA, orient="row")
