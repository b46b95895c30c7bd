"""The raw pages of Nsight Compute's sample reports, beside the values that its own Python module gives."""

import json
import math
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable


def output_of(*command: str | Path) -> bytes:
    return subprocess.run(command, capture_output=True, check=True).stdout


def measure(scratch: Path) -> Iterator[Figure]:
    ncu = shutil.which("ncu")
    extras = Path(ncu or "").resolve().parent / "extras"
    reports = sorted(extras.glob("samples/*/*.ncu-rep"))
    if not ncu or not reports:
        raise Unavailable("`ncu` with its samples")
    sys.path.append(str(extras / "python"))
    agreements = []
    for report in reports:
        page = scratch / f"{report.stem}.csv"
        page.write_bytes(output_of(ncu, "--import", report, "--csv", "--page=raw", "--print-units=base"))
        ours = json.loads(output_of(*OPTSTAT, "show", page, "--format=jsonl").splitlines()[0])
        launch = import_module("ncu_report").load_report(str(report))[0][0]
        for name in launch.metric_names():
            if name in ours:
                # The page has two decimals.
                agreements.append(math.isclose(ours[name], launch[name].value(), abs_tol=0.00501))
    what = f"raw pages of {len(reports)} Nsight Compute reports: values that equal its `ncu_report` module's"
    yield Figure(
        what, f"{sum(agreements):,} of {len(agreements):,}", "all", any(agreements) and all(agreements)
    )
