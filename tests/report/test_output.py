import csv
import io
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

from support import ROOT, cli, declare, report, row

HOSTILE = [
    "\x1b[31mred",
    "[bold]x[/bold]",
    "line\nbreak",
    "=1+1",
    'a,"b"',
    "\x9b2J",
    "\u202eevil",
    "漢字" * 80,
]


def pair(base, head, **declaration):
    declared = declare("size", **({"unit": "bytes", "better": "lower"} | declaration))
    return [
        report(
            f"{name}.jsonl",
            {"meta": {"system": name}},
            declared,
            *(row(key, size=size) for key, size in sizes.items()),
        )
        for name, sizes in (("base", base), ("head", head))
    ]


def test_the_text_diff_leads_with_an_answer_that_reconciles():
    inputs = pair(
        {"same": 1000, "up": 17, "down": 100, "mix": 21}, {"same": 1000, "up": 43, "down": 90, "new": 9}
    )
    assert cli("diff", *inputs).out == (
        "base → head\n"
        "size: net +0.35%; 1 improved, 1 regressed, 1 removed, 1 added.\n"
        "size moved most in up (+26 B), new (+9 B, added), mix (-21 B, removed).\n"
        "\n"
        "size (lower is better)\n"
        "  net +4 B (+0.35%)   1,138 → 1,142 B\n"
        "    matched  +16 B  in 3 functions\n"
        "    removed  -21 B  in 1 function\n"
        "    added     +9 B  in 1 function\n"
        "  1 improved; 1 regressed; 1 unchanged\n"
        "  geomean +31.5% overall, +50.9% in diffs\n"
        "\n"
        "Largest regressions: size\n"
        "  name  base  head  change        %\n"
        "  up      17    43     +26  +152.9%\n"
        "\n"
        "Largest improvements: size\n"
        "  name  base  head  change       %\n"
        "  down   100    90     -10  -10.0%\n"
        "\n"
        "Largest removed: size\n"
        "  name  base\n"
        "  mix     21\n"
        "\n"
        "Largest added: size\n"
        "  name  head\n"
        "  new      9\n"
        "\n"
        "To see why:\n"
        "    optstat explain base.jsonl head.jsonl up\n"
    )


@pytest.mark.parametrize(("better", "code"), [("lower", 31), ("higher", 32), (None, 36)])
def test_colour_follows_the_direction_and_no_color(monkeypatch, better, code):
    inputs = pair({"f": 10}, {"f": 15}, better=better)
    assert "\x1b" not in cli("diff", *inputs).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert f"\x1b[{code}m+50.0%" in cli("diff", *inputs).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("diff", *inputs).out


def test_names_stay_text_and_numbers_stay_whole_within_100_columns():
    inputs = pair(dict.fromkeys(HOSTILE, 2**63), dict.fromkeys(HOSTILE, 2**64))
    for arguments in (["diff", *inputs], ["show", inputs[1]]):
        text = cli(*arguments).out
        assert not re.search("[\x1b\x9b\u202e]", text)
        assert all(
            shown in text for shown in (r"\x1b[31mred", "[bold]x[/bold]", r"line\nbreak", f"{2**64:,}")
        )
        assert max(map(cell_len, text.split("\n"))) <= 100


def test_many_metrics_wrap_into_further_grids():
    text = cli(
        "show", report("r.jsonl", row("f", **{f"a_metric_numbered_{n}": 1000 + n for n in range(20)}))
    ).out
    assert all(f"1,0{n:02}" in text for n in range(20))
    assert max(map(len, text.split("\n"))) <= 100


def test_names_survive_json_and_are_inert_in_csv():
    inputs = pair(dict.fromkeys(HOSTILE, -1), dict.fromkeys(HOSTILE, 2))
    result = cli("diff", *inputs, "--format", "jsonl")
    assert [line["key"]["name"] for line in result.lines] == HOSTILE
    assert "\x9b" not in result.out
    for arguments, column in ((["diff", *inputs], "base"), (["show", inputs[0]], "size")):
        rows = list(csv.DictReader(io.StringIO(cli(*arguments, "--format", "csv").out)))
        assert [entry["name"] for entry in rows[:5]] == [
            r"\x1b[31mred",
            "[bold]x[/bold]",
            "line\nbreak",
            "'=1+1",
            'a,"b"',
        ]
        assert {entry[column] for entry in rows} == {"-1"}


def test_a_tiny_change_never_prints_as_zero():
    assert "+0.001%" in cli("diff", *pair({"f": 100_000}, {"f": 100_001})).out


def test_metrics_lists_the_declarations_of_an_input():
    path = report(
        "r.jsonl",
        declare("ipc", better="higher", aggregate="mean", description="Per cycle."),
        row("f", ipc=1.5),
    )
    assert re.search(r"ipc +exact +higher +mean +Per cycle\.", cli("metrics", path).out)
    (entry,) = cli("metrics", path, "--format", "json").json["metrics"]
    assert (entry["table"], entry["name"], entry["type"], entry["better"]) == (
        "function",
        "ipc",
        "float",
        "higher",
    )
    assert cli("metrics", "--format", "jsonl").lines[0]["name"] == "code_bytes"
    assert "function,code_bytes,metric,integer,bytes,lower,sum" in cli("metrics", "--format", "csv").out


def test_the_metrics_page_is_what_the_catalog_gives():
    made = subprocess.check_output([sys.executable, ROOT / "docs/make_metrics.py"], text=True)
    assert made == (ROOT / "docs/metrics.md").read_text(), "run `make docs`"
