"""Read a kernel trace of rocprofv3, as CSV, as a folder of those, or as `results.json`.

rocprofv3 is the profiler of AMD's GPUs. With `--kernel-trace` it records when each launch of a kernel (a
dispatch) started and ended.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from optstat.formats.reading.amd_devices import device_environment, devices_beside, other_files
from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.folder_listing import listing_of, skipped_warnings, unreadable_by_name
from optstat.formats.reading.json_lines import parse_document
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.traces.dispatches import dispatch_run, elapsed
from optstat.model.environment import Environment
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of

_SCHEMA = pl.Schema(
    {"name": pl.String, "device": pl.String, "queue": pl.String, "start": pl.Int64, "end": pl.Int64}
)
_ABOUT_A_LAUNCH = r"kind|guid|[pt]id|.*_(id|size(_[xyz])?)|.*gpr_count|duration"
_PLACES = {"device": "Agent_Id", "queue": "Queue_Id"}


JSON_FORMAT = Format(head_has(rb'\A\W*"rocprofiler-sdk-tool"'))
_CSV_HEADER = head_has(rb"(?i)^(?!.*counter_name)(?=.*\bkernel_name\b).*\b(start|end)_timestamp")
_CSV_NAME = "*kernel_trace.csv"  # rocprofv3 writes one for each process, and `rocpd convert` one for all.
CSV_FORMAT = Format(
    lambda path, head: any(path.rglob(_CSV_NAME)) if path.is_dir() else _CSV_HEADER(path, head), IN_PLACE
)


def read(request: Request) -> list[Run]:
    """Return one Run with the duration of every dispatch in the trace, grouped by kernel."""
    warnings, unreadable = [], {}
    if request.format == "rocprof-json":
        document = parse_document(request.path)
        events = _from_json(request, document)
        recorded_on = _environment_of_json(document, events)
        warnings += _other_records(document)
    else:
        files = [request.path]
        if request.path.is_dir():
            listing = listing_of(request.path)
            files = [file for file in listing.files if file.match(_CSV_NAME) and file.stat().st_size]
            unreadable = unreadable_by_name(listing, request.path)
            warnings += skipped_warnings(unreadable)
            warnings += other_files(listing.files, files)
        traces = {file: _from_csv(file, warnings) for file in files}
        events = pl.concat([_SCHEMA.to_frame(), *traces.values()], how="diagonal")
        recorded_on = _environment_of_csv(traces)
    if not events.height:
        raise OptstatError(f"{request.path}: holds no kernel dispatch; record with --kernel-trace")
    timed = events.sort("start", maintain_order=True).with_columns(
        duration_ns=elapsed(pl.col("start"), pl.col("end"))
    )
    return [dispatch_run(request, timed, warnings, recorded_on=recorded_on, lost=list(unreadable))]


def _from_csv(path: Path, warnings: list[str]) -> pl.DataFrame:
    """Read a rocprofv3 kernel trace in CSV, and return a frame with a row for each kernel dispatch.

    Its columns are `name`, the timestamps `start` and `end`, and `device` and `queue` if the file has them.
    What was left out, and any doubt that the file is whole, is appended to `warnings`.
    """
    sheet = Sheet.open(path, r"kernel_name")
    name, start, end = map(sheet.need, ("Kernel_Name", "Start_Timestamp", "End_Timestamp"))
    places = {place: spelled for place, column in _PLACES.items() if (spelled := sheet.find(column))}
    cells = sheet.cells([start, end, name, *places.values()])
    warnings += sheet.about_other_columns(cells.columns, _ABOUT_A_LAUNCH) + sheet.warnings
    return pl.DataFrame(
        {
            "name": sheet.texts(cells, name),
            **{place: cells[column].str.strip_chars() for place, column in places.items()},
            "start": sheet.integers(cells, start),
            "end": sheet.integers(cells, end),
        }
    )


def _from_json(request: Request, document: Any) -> pl.DataFrame:
    """Return a frame with a row for each kernel dispatch in `document`, the parsed `results.json`.

    Its columns are `name`, `device`, `queue`, and the timestamps `start` and `end`.
    """
    rows: list[tuple[Any, ...]] = []
    place = "the top level"  # where an error would be
    try:
        for number, process in enumerate(document["rocprofiler-sdk-tool"]):
            place = f"process {number}"
            names = {
                symbol["kernel_id"]: symbol.get("formatted_kernel_name") or symbol["kernel_name"]
                for symbol in process["kernel_symbols"]
            }
            agents = {
                described["id"]["handle"]: f"Agent {described['logical_node_id']}"
                for described in process.get("agents", ())
                if "logical_node_id" in described
            }
            for index, record in enumerate(process["buffer_records"]["kernel_dispatch"]):
                place = f"process {number}, dispatch {index}"
                info = record["dispatch_info"]
                agent, queue = (info.get(name, {}).get("handle") for name in ("agent_id", "queue_id"))
                times = record["start_timestamp"], record["end_timestamp"]
                if not all(type(time) is int and 0 <= time < 2**63 for time in times):
                    raise OptstatError(
                        f"{request.path}: {place}: a timestamp is not a whole number of 0 or more"
                    )
                name = str(names.get(info["kernel_id"], f"kernel_id={info['kernel_id']}"))
                rows.append((name, agents.get(agent, str(agent)), str(queue), *times))
    except KeyError as error:
        raise OptstatError(f"{request.path}: {place}: the field {error} is missing") from None
    except (TypeError, AttributeError):
        raise OptstatError(f"{request.path}: {place}: not laid out as rocprofv3's results.json") from None
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _other_records(document: Any) -> list[str]:
    """Return a warning if the parsed `results.json` has records other than kernel dispatches."""
    lists = [
        (kind, records)
        for process in document["rocprofiler-sdk-tool"]
        for group in ("buffer_records", "callback_records")
        if isinstance(process.get(group), dict)
        for kind, records in process[group].items()
        if kind != "kernel_dispatch" and isinstance(records, list) and records
    ]
    count, kinds = sum(len(records) for _, records in lists), dict.fromkeys(kind for kind, _ in lists)
    return [f"left out {counted(count, 'record')} of other kinds: {some_of(kinds)}"] if lists else []


def _environment_of_csv(traces: dict[Path, pl.DataFrame]) -> Environment:
    """Return what the `agent_info.csv` beside each trace says of the GPUs that ran its events."""
    devices = []
    for path, events in traces.items():
        with suppress(OptstatError):  # The trace does not need that file.
            devices += devices_beside(
                path, events["device"].unique().to_list() if "device" in events else [None]
            )
    return device_environment(devices)


def _environment_of_json(document: Any, events: pl.DataFrame) -> Environment:
    """Return what the parsed `results.json` says of the host and of the GPUs that ran its `events`."""
    used = set(events["device"].unique())
    try:
        devices = [
            agent
            | {
                "arch": agent.get("name"),
                "hostname": process.get("metadata", {}).get("node", {}).get("hostname"),
            }
            for process in document["rocprofiler-sdk-tool"]
            for agent in process.get("agents", ())
            if f"Agent {agent.get('logical_node_id')}" in used
        ]
    except (TypeError, AttributeError):  # The trace does not need these fields.
        return {}
    return device_environment(devices)
