"""`diff` of a SuperPMI details file of a million contexts, beside a loop that sums it as superpmi.py does."""

from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, python, ratio, side_by_side, times

SAMPLE = Path(__file__).parents[2] / "shared/superpmi/diff.csv"
CONTEXTS = 1_000_000
LOOP = """
import csv
with open("details.csv", encoding="utf-8", newline="") as stream:
    rows = csv.DictReader(stream)
    names = [name for name in rows.fieldnames if name[:5] in ("Base ", "Diff ") and name[5:] != "result"]
    totals = dict.fromkeys(names, 0)
    for row in rows:
        if row["Base result"] == row["Diff result"] == "Success":
            for name in names:
                cell = row[name]
                totals[name] += float(cell) if "." in cell else int(cell)
"""


def measure(scratch: Path) -> Iterator[Figure]:
    if not SAMPLE.exists():
        raise Unavailable("../shared/superpmi/diff.csv")
    header, *rows = SAMPLE.read_bytes().splitlines(keepends=True)
    with (scratch / "details.csv").open("wb") as stream:
        stream.write(header)
        stream.writelines(b"%d,%s" % (n + 1, rows[n % len(rows)].partition(b",")[2]) for n in range(CONTEXTS))
    ours, peer = side_by_side([*OPTSTAT, "diff", "details.csv"], python(LOOP), rounds=3, cwd=scratch)
    speed, gib = ratio(peer, ours), ours.peak_bytes / 2**30
    what = "`diff` of a million SuperPMI contexts and 77 metrics"
    yield Figure(
        f"{what}, beside a `csv.DictReader` loop",
        f"{speed:.2f}x faster ({times(ours, peer)})",
        "4x or more",
        speed >= 4,
    )
    yield Figure(f"{what}, peak memory", f"{gib:.2f} GiB", "under 2 GiB", gib < 2)
