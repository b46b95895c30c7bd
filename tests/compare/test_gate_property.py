"""A regression over a limit is never a bare pass, whatever the inputs, the rules and the display options."""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from support import cli, declare, report, row, write

_LIMIT = 0.05
_DISPLAY_OPTIONS = [
    *(["--by=module"], ["--by=name"], ["--match=^r"], ["--match=planted"], ["--metric=other"]),
    *(["--table=notes"], ["--top=0"], ["--top=1"], ["--rank"], ["--min-effect=500%"]),
]
_BARE_PASS = re.compile(r"Gate passed(\*\*|</span>)?\.")


@dataclass(frozen=True)
class Case:
    """A Case describes two systems, of which the head's row `planted` is far worse, and the rule on them."""

    seed: int
    table: str
    rows: int  # besides the planted one
    noise: float | None  # the relative deviation of a sample, or None for an exact metric
    samples: int  # in each run
    runs: int  # on each side
    aggregate: str
    scope: str
    planted: str  # what happens to the planted row: it grows, or is new, skipped, ...
    is_hidden: bool  # another row of its module gains as much, where that does not cancel out under the rule
    is_from_file: bool


cases = st.builds(
    Case,
    seed=st.integers(0, 99),
    table=st.sampled_from(["function", "benchmark", "pass", "mine"]),
    rows=st.integers(2, 12),
    noise=st.sampled_from([None, None, 0.002, 0.03]),
    samples=st.sampled_from([1, 3, 10]),
    runs=st.sampled_from([1, 1, 2, 5]),
    aggregate=st.sampled_from(["sum", "max"]),
    scope=st.sampled_from(["max-each", "max-total", "max-value"]),
    planted=st.sampled_from(
        [*["grows"] * 4, "new", "renamed", "flaky base", "failed base", "skipped", "unmeasured", "fails once"]
    ),
    is_hidden=st.booleans(),
    is_from_file=st.booleans(),
)


def write_side(case: Case, side: str) -> list[str]:
    """Write the reports of one side, which is `base` or `head`, and return their names.

    Every row is at 100 in the base. The planted one then doubles the total, and at least triples itself.
    """
    noise, is_head = random.Random(f"{case.seed}{side}"), side == "head"
    levels = {f"r{n}": 100 for n in range(case.rows)} | {"planted": 100 * (case.rows + 2) if is_head else 100}
    if case.is_hidden and case.scope == "max-each" and not is_head:
        levels["r0"] = 100 * (case.rows + 2)
    if case.planted in ("new", "renamed") and not is_head:
        del levels["planted"]
        levels |= {"earlier": 100} if case.planted == "renamed" else {}
    files = []
    for run in range(case.runs):
        spoilt = {
            ("flaky base", False): "failed" if run == 0 and case.runs > 1 else None,
            ("failed base", False): "failed",
            ("skipped", True): "skipped",
            ("fails once", True): "timeout" if run == 0 else None,
        }.get((case.planted, is_head))
        lines = [
            declare("m", unit="ns", better="lower", noisy=bool(case.noise), aggregate=case.aggregate),
            row("r0", "notes", key={"module": "a"}, other=1),
        ]
        for name, level in levels.items():
            key = {"module": "a" if name in ("planted", "r0") else "b"}
            if name == "planted" and spoilt:
                lines.append(row(name, case.table, key=key, status=spoilt))
                continue
            lines.append(row(name, case.table, key=key, other=1))
            if name != "planted" or (case.planted, is_head) != ("unmeasured", True):
                values = (
                    [noise.gauss(level, level * case.noise) for _ in range(case.samples)]
                    if case.noise
                    else [level]
                )
                lines += [row(name, case.table, key=key, m=value) for value in values]
        files.append(str(report(f"{side}{run}", *lines)))
    return files


def must_fail(case: Case, options: list[str]) -> bool:
    """Return whether the case leaves no doubt, so that counting the planted row would not be enough."""
    if case.planted == "fails once":
        return True
    if not case.is_from_file and any(option.startswith(("--by", "--match")) for option in options):
        return False
    if case.scope == "max-value":
        return True
    is_certain = case.noise is None or (case.samples * case.runs >= 10 and "--min-effect=500%" not in options)
    counts_new_rows = case.scope == "max-total" and case.table != "benchmark"
    is_compared = case.planted in ("grows", "flaky base") or (
        case.planted in ("new", "renamed") and counts_new_rows
    )
    return is_certain and is_compared


@settings(max_examples=250)
@given(
    case=cases,
    display=st.lists(st.sampled_from(_DISPLAY_OPTIONS), max_size=3, unique_by=lambda option: option[0][:5]),
    format=st.sampled_from(["text", "text", "markdown", "json", "jsonl", "csv"]),
    is_strict=st.booleans(),
)
def test_a_planted_regression_is_never_a_bare_pass(
    case: Case, display: list[list[str]], format: str, is_strict: bool
) -> None:
    """It fails where the data leave no doubt, and under --strict unless the flags chose other rows."""
    options = [word for option in display for word in option]
    in_base = 100 * (case.rows + 1 if case.aggregate == "sum" else 1)
    limit = f"{in_base * (1 + _LIMIT)}ns" if case.scope == "max-value" else f"{_LIMIT:.0%}"
    Path("optstat.toml").unlink(missing_ok=True)
    if case.is_from_file:
        write("optstat.toml", f'[[gate]]\n{case.scope}.m = "{limit}"\n')
    flags = [] if case.is_from_file else [f"--{case.scope}=m={limit}"]
    flags += ["--strict"] if is_strict else []
    sides = [*write_side(case, "base"), "vs", *write_side(case, "head")]
    result = cli("diff", *sides, *flags, *options, f"--format={format}")

    assert not _BARE_PASS.search(result.out + result.err)
    if result.status == 2:  # A flag's rule may be left without any row.
        assert not case.is_from_file and "--match=planted" in options and "matches no row" in result.err
        return
    is_narrowed = not case.is_from_file and any(option.startswith(("--by", "--match")) for option in options)
    if must_fail(case, options) or (is_strict and not is_narrowed):
        assert result.status == 1
    if result.status == 0 and format == "json":
        gate = json.loads(result.out)["gate"]
        named = [entry["key"].get("name") for entry in gate["unjudged_rows"]]
        assert "planted" in named or (is_narrowed and (gate["left_out"] or gate["grouped_by"]))
    elif result.status == 0:
        assert re.search(r"not judged|left out by|grouped by", " ".join((result.out + result.err).split()))
