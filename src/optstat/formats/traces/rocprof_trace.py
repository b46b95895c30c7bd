"""rocprofv3's kernel trace: the CSV, and `results.json`."""

from typing import Any

import polars as pl

from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.json_lines import parse_document
from optstat.formats.reading.request import Request
from optstat.formats.traces.dispatches import dispatch_run, elapsed
from optstat.model.errors import OptstatError
from optstat.model.run import Run

_SCHEMA = pl.Schema(
    {"name": pl.String, "device": pl.String, "queue": pl.String, "start": pl.Int64, "end": pl.Int64}
)
_PLACES = {"device": "Agent_Id", "queue": "Queue_Id"}


def read(request: Request) -> list[Run]:
    events = _from_json(request) if request.format == "rocprof-json" else _from_csv(request)
    if not events.height:
        raise OptstatError(f"{request.path}: holds no kernel dispatch; record with --kernel-trace")
    timed = events.sort("start", maintain_order=True).with_columns(
        duration_ns=elapsed(pl.col("start"), pl.col("end"))
    )
    return [dispatch_run(request, timed, [])]


def _from_csv(request: Request) -> pl.DataFrame:
    sheet = Sheet.open(request.path, r"kernel_name")
    name, start, end = map(sheet.need, ("Kernel_Name", "Start_Timestamp", "End_Timestamp"))
    places = {place: found for place, column in _PLACES.items() if (found := sheet.find(column))}
    cells = sheet.cells([start, end, name, *places.values()])
    return pl.DataFrame(
        {
            "name": sheet.texts(cells, name),
            **{place: cells[column].str.strip_chars() for place, column in places.items()},
            "start": sheet.integers(cells, start),
            "end": sheet.integers(cells, end),
        }
    )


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
