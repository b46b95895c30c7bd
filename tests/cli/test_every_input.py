"""Every command takes every input, and every reader refuses what is past its limits."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

from optstat.formats import inputs

from samples import FORMATS, TEXTS, write_sample
from support import cli, need, write

OUTPUTS = ("text", "markdown", "html", "json", "jsonl", "csv")


def test_every_format_has_a_sample():
    assert sorted(inputs.FORMATS) == FORMATS


@pytest.mark.parametrize("format", FORMATS)
def test_every_command_gives_a_result_or_one_line_why_not(format):
    need("perf" if format == "perf-data" else "as")
    folder = Path("my données")
    folder.mkdir()
    a, b, c = (write_sample(format, folder / f"{name} é", more=more) for more, name in enumerate("abc"))
    assert inputs.format_of(a, None) == format
    moved = next(
        row
        for row in cli("diff", a, b, "--format=jsonl").lines
        if row["base"] != row["head"] and not row["dims"]
    )
    metric, name = moved["metric"], str(moved["key"].get("name") or next(iter(moved["key"].values())))
    table = f"--table={moved['table']}"
    for_all = [
        ("show", a),
        ("metrics", a),
        ("diff", a, b),
        ("diff", a, b, "vs", b, c),
        ("history", a, b, c),
        ("derive", a, "-e", f"twice=2*`{metric}`", table),
        ("explain", a, b, metric, table),
        ("explain", a, b, name, table),
    ]
    for_some = [("ops", a), ("profile", a), ("diff", a, b, "--why"), ("explain", a, b, name, "--bisect")]
    for turn, command in enumerate(for_all + for_some, FORMATS.index(format)):
        # Every output for what most people run; for the rest they take turns.
        for output in OUTPUTS if command in for_all[:3] else ("text", OUTPUTS[1 + turn % 5]):
            result = cli(*command, f"--format={output}")
            if command in for_some and result.status:
                result.refuses("error: ")
                break
            assert result.status == 0, (command, output, result.err)
            assert result.out.strip() or (command[0] == "history" and "too few points" in result.err)
            assert output != "json" or result.json["version"] == 1
    for command in ("replay", "versus"):
        cli(command, a, "--with=gcc -O2").refuses(a.name)
    assert cli("show", a, "-o", "stored").status == 0
    assert (
        cli("diff", "stored", b, "--format=json").json["comparisons"][0]["rows"]
        == cli("diff", a, b, "--format=json").json["comparisons"][0]["rows"]
    )


@pytest.mark.parametrize("format", sorted(TEXTS))
def test_a_million_brackets_are_refused(format):
    text = TEXTS[format](3, 0)
    for opening in ("[", '{"a":'):
        result = cli("show", write("deep", opening * 10**6), f"--from={format}", "--format=json")
        result.refuses("deep")
        if text[0] in "[{":
            write("deep", text.replace("{", '{"x": ' + opening * 10**6, 2))
            cli("show", "deep", f"--from={format}").refuses("deep")


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "run"])
def test_a_file_past_the_limit_is_refused_unread(format):
    os.truncate(write_sample(format, "huge"), 2**40 + 1)
    cli("show", "huge", f"--from={format}").refuses("huge", "GiB, the limit")


def test_a_gzip_bomb_is_refused_in_little_memory():
    Path("bomb.gz").write_bytes(gzip.compress(b'{"traceEvents": [') + gzip.compress(b" " * 2**24) * 256)
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    done = subprocess.run(
        [sys.executable, "-c", measure, sys.executable, "-m", "optstat", "show", "bomb.gz"],
        capture_output=True,
        text=True,
    )
    assert "inflates to more than 200 times" in done.stderr
    assert int(done.stdout) << 10 < 2**32 // 8  # an eighth of what it holds
