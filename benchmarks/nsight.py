"""The raw pages of Nsight Compute's sample reports, beside the values that its own Python module gives."""

import csv
import json
import math
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable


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
        export = [ncu, "--import", report, "--csv", "--page=raw", "--print-units=base"]
        page.write_bytes(subprocess.check_output(export))
        _units, cells = csv.DictReader(page.read_text().splitlines())
        show = [*OPTSTAT, "show", page, "--format=jsonl"]
        ours = json.loads(subprocess.check_output(show, stderr=subprocess.DEVNULL))
        launch = import_module("ncu_report").load_report(str(report))[0][0]
        for name in launch.metric_names():
            if cells.get(name) and isinstance(theirs := launch[name].value(), int | float):
                # The page has two decimals.
                agreements.append(math.isclose(ours.get(name, math.nan), theirs, abs_tol=0.00501))
    what = f"raw pages of {len(reports)} Nsight Compute reports: values that equal its `ncu_report` module's"
    yield Figure(
        what, f"{sum(agreements):,} of {len(agreements):,}", "all", any(agreements) and all(agreements)
    )
