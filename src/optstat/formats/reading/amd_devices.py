"""Read the architecture and the constants of an AMD GPU from the file that lies beside a dump or a trace.

rocprofv3 writes `agent_info.csv` (an "agent" is a CPU or a GPU). rocprofiler-compute writes `sysinfo.csv`.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.reading.request import path_text
from optstat.model.environment import Environment, environment, together
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted, some_of

Device = dict[str, Any]
# These CSV files describe the machine, sum up a trace, or are the parts of which pmc_perf.csv was joined.
_NO_NEW_MEASUREMENTS = re.compile(
    r".*(agent_info|_stats|_summary)|sysinfo|timestamps|results_(pmc|SQ).*|pmc_(perf_\d+|dispatch_info|kernel_top)"
)
_NAMES = ("product_name", "gpu_model", "hostname", "cpu_model")  # the texts that are kept of a device


def block_of(counter: str) -> str:
    """Return the hardware block that a counter belongs to, such as `TCC` for `TCC_HIT`."""
    prefix = counter.partition("_")[0]
    return "SQ" if prefix == "SQC" else prefix


def devices_beside(dump: Path, used: Collection[str | None]) -> list[Device]:
    """Return a description of each GPU that the counter file or trace `dump` may have been recorded on.

    A description has the GPU's `arch`, names and numeric properties. It is read from the `agent_info.csv` or
    `sysinfo.csv` in the folder of `dump`. Return an empty list if neither file exists.

    `used` has the device names that occur in `dump`, such as `Agent 2`. If each matches a GPU's number in
    `agent_info.csv`, only those GPUs are returned. Otherwise all the listed GPUs are.
    """
    stem = re.sub(r"(counter_collection|kernel_trace).*", "", dump.name)
    agents, system = dump.with_name(f"{stem}agent_info.csv"), dump.with_name("sysinfo.csv")
    if agents.is_file():
        gpus = [row for row in _rows(agents, "agent_type") if row.get("agent_type") == "GPU"]
        numbers = {re.sub(r"\D", "", device or "") for device in used}
        used_gpus = [gpu for gpu in gpus if str(gpu.get("logical_node_id")) in numbers]
        # An option of rocprofv3 numbers the agents in another way. The numbers then do not fit, and every GPU
        # of the machine is a candidate.
        is_logical = len(used_gpus) == len(numbers) and not any("GPU" in (device or "") for device in used)
        return [_device(gpu.get("name"), gpu) for gpu in (used_gpus if is_logical else gpus)]
    if system.is_file():
        return [_device(row.get("gpu_arch"), row | _as_agent(row)) for row in _rows(system, "gpu_arch")]
    return []


def other_files(files: Sequence[Path], taken: Collection[Path]) -> list[str]:
    """Return a warning if the `files` of a profiler's folder have tables of measurements not `taken`."""
    others = [
        path_text(file.name)
        for file in files
        if (table := re.fullmatch(r"(.*)\.csv(\.gz)?", file.name))
        if file not in taken and not _NO_NEW_MEASUREMENTS.fullmatch(table[1])
    ]
    return [f"passed over {counted(len(others), 'other trace')}: {some_of(others)}"] if others else []


def device_meta(devices: list[Device]) -> tuple[dict[str, Any], list[str]]:
    """Return metadata that describes the GPUs in `devices`, and a list of warnings.

    The metadata has three keys. `arch` is the GPUs' architecture, or None if they differ in it. `constants`
    has the numeric properties that are equal on all the GPUs. `environment` describes them for a diff. There
    is one warning if the GPUs differ in architecture or number of SIMDs. Return `({}, [])` if `devices` is
    empty.
    """
    if not devices:
        return {}, []
    common = {
        name: value
        for name, value in devices[0].items()
        if name not in _NAMES and all(other.get(name) == value for other in devices)
    }
    kinds = sorted({f"{device['arch']} with {device.get('simd_count')} SIMDs" for device in devices})
    warning = f"the dispatches ran on {' and '.join(kinds)}: only the constants that they share are known"
    arch = common.pop("arch", None)
    return {"arch": arch, "constants": common, "environment": device_environment(devices)}, [warning] if len(
        kinds
    ) > 1 else []


def device_environment(devices: list[Device]) -> Environment:
    """Return what AMD's descriptions of the GPUs that were used say of them and of their machine."""

    def of_all(*names: str) -> str:
        """Return in one text what the devices have under the first of the names that each has."""
        return together(next((device[name] for name in names if name in device), None) for device in devices)

    return environment(
        host=of_all("hostname"),
        cpu=of_all("cpu_model"),
        gpu=of_all("product_name"),
        gpu_family=of_all("gpu_model"),
        gpu_arch=of_all("arch"),
        gpu_units=of_all("cu_count", "cu_per_gpu"),
    )


def _rows(path: Path, header_mark: str) -> list[Device]:
    """Read a CSV file that describes devices, and return a dict for each row. Raise if it has no row.

    The header is the first line that matches the regular expression `header_mark`. The keys are the column
    names in lower case. Numbers are parsed, and empty cells are left out.
    """
    sheet = Sheet.open(path, header_mark)
    rows = sheet.cells(is_ragged=True).drop(RECORD).to_dicts()
    if not rows:
        raise OptstatError(f"{path}: describes no device")
    return [{name.lower(): _typed(text.strip()) for name, text in row.items() if text} for row in rows]


def _typed(text: str) -> str | float:
    """Return the text as an int or a float if it is a number without a sign, and else unchanged."""
    if re.fullmatch(r"[0-9]{1,30}(\.0*)?", text):
        return int(text.partition(".")[0])
    return float(text) if re.fullmatch(r"[0-9]{1,30}\.[0-9]+", text) else text


def _device(arch: object, row: Device) -> Device:
    """Return a device with the given architecture and the numeric fields and the names in `row`."""
    return {
        "arch": arch and str(arch),
        **{name: value for name, value in row.items() if name in _NAMES or not isinstance(value, str)},
    }


def _as_agent(row: Device) -> Device:
    """Return GPU properties from a row of `sysinfo.csv`, under the names that AMD's counter formulas use.

    For example, `wave_size` becomes `wave_front_size`. Only renamed and computed properties are returned.
    """
    agent_names = {"wave_size": "wave_front_size", "num_xcd": "num_xcc", "se_per_gpu": "SE_NUM"}
    properties = {name: row[column] for column, name in agent_names.items() if column in row}
    if all(type(row.get(column)) is int for column in ("cu_per_gpu", "simd_per_cu")):
        properties["simd_count"] = row["cu_per_gpu"] * row["simd_per_cu"]
    if str(row.get("gpu_arch")).startswith("gfx9") and "se_per_gpu" in row:  # one array in each engine
        properties |= {"array_count": row["se_per_gpu"], "simd_arrays_per_engine": 1}
    return properties
