import os
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import pytest

from support import Diff, cli, lacking, need, report, row


@pytest.mark.parametrize("command", [[], ["diff"], ["replay"]])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "optstat", *command, "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "Usage: optstat" in done.stdout
    assert "click" in imported
    assert not imported & {"polars", "numpy", "scipy"}


def test_the_demo_runs_twice_and_ends_with_the_command_to_try():
    need("cc")
    for _ in range(2):
        result = cli("demo")
        assert result.status == 0
        assert "Largest regressions" in result.out
        assert re.search(r"A whole program.*O1 → O3\n(.*\n)+  fade +[\d.]+ ms +[\d.]+ ms", result.out)
        assert result.out.splitlines()[-1].startswith("  optstat replay compile_commands.json --with")
    assert Diff("optstat-runs/demo").comparison["base"] == "O2"


def test_the_demo_falls_back_on_zig(monkeypatch):
    if not find_spec("ziglang"):
        lacking("the zig extra")
    monkeypatch.setenv("PATH", "/nowhere")
    summary = Diff(command="demo").summary("code_bytes")
    assert summary["compared"] > 10


def test_a_closed_pipe_is_no_error():
    path = report("r.jsonl", row("f", n=1))
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", "optstat", "show", path], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_version_and_completion():
    assert cli("--version").out == f"optstat {version('optstat')}\n"
    for words, expected in (("optstat ex", "explain"), ("optstat diff --max-t", "--max-total")):
        asking = {
            "_OPTSTAT_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        done = subprocess.run(
            [sys.executable, "-m", "optstat"], env=os.environ | asking, capture_output=True, text=True
        )
        assert done.stdout.split() == [expected]
