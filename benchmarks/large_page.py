"""The page of a diff of 100,000 functions: writing it, and using it in Chromium."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, python, side_by_side

WRITE = """
import numpy as np, optstat, polars as pl
for side in (0, 1):
    sizes = np.random.default_rng(side).integers(100, 5000, 100_000)
    names = [f"llvm::Pass{n}::run(llvm::Function&)" for n in range(len(sizes))]
    rows = pl.DataFrame({"name": names, "size": sizes})
    registry = optstat.Registry([optstat.Metric("size", better="lower")])
    optstat.Run({}, registry, {"function": optstat.Table("function", ("name",), rows)}).save(str(side))
"""


def measure(scratch: Path) -> Iterator[Figure]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        raise Unavailable("chromium")
    side_by_side(python(WRITE), rounds=1, cwd=scratch)
    path, seconds = scratch / "page.html", {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        command = [*OPTSTAT, "diff", "0", "1", "--format", "html"]
        steps = {
            "write": lambda: path.write_bytes(subprocess.check_output(command, cwd=scratch)),
            "open": lambda: page.goto(path.as_uri()),
            "sort": lambda: page.click("th:has-text('head')"),
            "search": lambda: page.fill("input", "Pass99999"),
        }
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            seconds[name] = time.perf_counter() - started
    measured = ", ".join(f"{name} {took:.1f} s" for name, took in seconds.items())
    yield Figure(
        f"the page of 100,000 changed functions ({path.stat().st_size / 2**20:.0f} MiB)", measured, "", None
    )
