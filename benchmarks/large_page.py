"""The page of a diff of 100,000 functions: writing it, and using it in Chromium, beside the first release."""

import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

from harness import FIRST_RELEASE, OPTSTAT, Figure, Unavailable, first_release, python, side_by_side

WRITE = """
import numpy as np, optstat, polars as pl
for side in (0, 1):
    sizes = np.random.default_rng(side).integers(100, 5000, 100_000)
    names = [f"llvm::Pass{n}::run(llvm::Function&)" for n in range(len(sizes))]
    rows = pl.DataFrame({"name": names, "size": sizes})
    registry = optstat.Registry([optstat.Metric("size", better="lower")])
    optstat.Run({}, registry, {"function": optstat.Table("function", ("name",), rows)}).save(str(side))
"""


# Each step ends when the browser has laid the page out again.
CLICK = """() => {
  const headers = [...document.querySelectorAll("th")].filter((each) => each.checkVisibility());
  headers.find((each) => each.innerText === "head").click();
  return document.body.offsetHeight;
}"""
SEARCH = """() => {
  const input = Object.assign(document.querySelector("input"), { value: "Pass99999" });
  input.dispatchEvent(new Event("input"));
  return document.body.offsetHeight;
}"""
ROUNDS = 3


def measure(scratch: Path) -> Iterator[Figure]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        raise Unavailable("chromium")
    side_by_side(python(WRITE), rounds=1, cwd=scratch)
    commands = {"ours": OPTSTAT, "peer": first_release(scratch, "vl-convert-python")}
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)

    def timed(step: str, side: str, action: Callable[[], object]) -> None:
        started = time.perf_counter()
        action()
        seconds[step, side].append(time.perf_counter() - started)

    for side, command in commands.items():
        with (scratch / f"{side}.html").open("wb") as file:
            writing = [*command, "diff", "0", "1", "--format", "html"]
            timed("write", side, partial(subprocess.run, writing, cwd=scratch, stdout=file, check=True))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for _, side in product(range(ROUNDS), commands):
            page = browser.new_page(offline=True)
            # Our page opens at the list of all rows, which is the most work that it can be given.
            timed("open", side, partial(page.goto, f"{(scratch / f'{side}.html').as_uri()}#view=explore"))
            timed("sort", side, partial(page.evaluate, CLICK))
            timed("search", side, partial(page.evaluate, SEARCH))
            assert "Pass99999" in page.locator("tbody:visible").first.inner_text()
            page.close()
    for step in ("write", "open", "sort", "search"):
        ours, peer = (statistics.median(seconds[step, side]) for side in commands)
        what = f"the page of 100,000 changed functions, beside that of {FIRST_RELEASE}: {step}"
        measured = f"{ours / peer:.2f}x ({ours:.2f} s against {peer:.2f} s)"
        yield Figure(what, measured, *(("", None) if step == "write" else ("1x or less", ours <= peer)))
