"""What the tests share: running optstat and other tools, and writing small inputs."""

import io
import json
import lzma
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pytest

import optstat
from optstat.cli.start import main

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"
CURRENT_COMPILERS = Path(os.environ.get("OPTSTAT_TEST_COMPILERS") or ROOT / ".compilers")


def lacking(what):
    """Skip the test for want of a tool or a package, or fail it if `CI` is set."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def need(*tools):
    """Go on only if all these programs are on the PATH; see `lacking` for what happens otherwise."""
    for tool in tools:
        if not shutil.which(tool):
            lacking(tool)


def current_compiler(name):
    """Return the path of conda-forge's `gcc`, `g++`, `clang` or `clang++`, which .ci/compilers installs.

    Without it the test skips. With `CI` set it fails instead, unless this is a clone without ../shared on a
    machine without micromamba.
    """
    if found := sorted(CURRENT_COMPILERS.glob(f"bin/*-conda-linux-gnu-{name}")):
        return str(found[0])
    what = f"a current {name}, which .ci/compilers installs"
    if SHARED.exists() or shutil.which("micromamba"):
        lacking(what)
    pytest.skip(f"needs {what}")


def compiler_named(name):
    """Return the command for a test's parameter: `gcc` is the system's, and `current gcc` conda-forge's."""
    if name.startswith("current "):
        return current_compiler(name.removeprefix("current "))
    need(name)
    return name


def data_file(name):
    """Return the path of a file or folder in tests/data, all of which was made for this project.

    A large file is kept as NAME.xz, and is unpacked below the test's working folder.
    """
    if (DATA / name).exists():
        return DATA / name
    unpacked = Path("unpacked", name).absolute()
    if not unpacked.exists():
        content = lzma.decompress((DATA / f"{name}.xz").read_bytes())
        unpacked.parent.mkdir(parents=True, exist_ok=True)
        unpacked.write_bytes(content)
    return unpacked


def shared(name):
    """Return the path of a third party's file or folder in ../shared, or skip the test if it is not there.

    A clone has no ../shared, so it skips these tests even in CI. Where ../shared exists and `CI` is set, a
    missing file fails the test instead, so that a comparison cannot drop out unnoticed.
    """
    path = SHARED / name
    if path.exists():
        return path
    if os.environ.get("CI") and SHARED.exists():
        pytest.fail(f"CI needs ../shared/{name}, because ../shared exists")
    kind = "file" if path.suffix else "folder"
    pytest.skip(f"../shared/{name} is a third party's {kind} that is not in the repository")


def sh(command):
    need(shlex.split(command)[0])
    done = subprocess.run(
        command, shell=True, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def build(name, source, compiler="gcc -O2"):
    """Compile `name` to an object beside it."""
    output = write(name, source).with_suffix(".o")
    sh(f"{compiler} -c {name} -o {output}")
    return output


def script(name, body):
    path = write(name, f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path.absolute()


def functions(path):
    rows = optstat.read(path).table("function").to_dicts()
    by_name = {row["name"]: row for row in rows}
    assert len(by_name) == len(rows)
    return by_name


def report(name, *lines):
    return write(name, "".join(json.dumps(line) + "\n" for line in lines))


def row(name, table="function", *, sample=None, dims=None, key=None, **values):
    extra = {field: value for field, value in (("sample", sample), ("dims", dims)) if value is not None}
    return {"table": table, "key": {"name": name, **(key or {})}, **extra, "values": values}


def declare(name, **fields):
    return {"declare": name, **fields}


@dataclass
class Result:
    status: int
    out: str
    err: str
    raw: bytes = field(repr=False)

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line, parse_constant=pytest.fail) for line in self.out.split("\n")[:-1]]

    @property
    def gate_line(self):
        """The gate's verdict in a text report, which has to give it exactly once."""
        found = [line for line in self.out.splitlines() if line.startswith("Gate ")]
        assert len(found) == 1, self
        return found[0]

    def refuses(self, *phrases):
        """Exit status 2, one line on standard error that has the phrases, and no output."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        assert all(phrase in self.err for phrase in phrases), self.err


def cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    argv = ["optstat", *map(str, arguments)]
    with (
        mock.patch.object(sys, "argv", argv),
        mock.patch("signal.signal"),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    out.flush()
    raw = out.buffer.getvalue()
    return Result(ending.value.code, raw.decode(errors="surrogateescape"), err.getvalue(), raw)


class Diff:
    """The first comparison of a command's JSON output."""

    def __init__(self, *arguments, command="diff"):
        self.document = cli(command, *arguments, "--format", "json").json
        self.comparison = self.document["comparisons"][0]
        self.warnings = "\n".join(self.document["warnings"])

    def summary(self, metric):
        (found,) = [entry for entry in self.comparison["summary"] if entry["metric"] == metric]
        return found

    def rows(self, metric):
        return [entry for entry in self.comparison["rows"] if entry["metric"] == metric]

    def verdicts(self, metric):
        return {" ".join(map(str, entry["key"].values())): entry["verdict"] for entry in self.rows(metric)}


def has(actual, **expected):
    assert {name: actual[name] for name in expected} == expected


def exact_tables(run):
    """Every table without its noisy metrics."""
    noisy = tuple(name for name, metric in run.registry.metrics.items() if metric.noisy)
    frames = {name: run.table(name) for name in run.tables}
    return {
        name: frame.drop(n for n in frame.columns if n.startswith(noisy)).to_dicts()
        for name, frame in frames.items()
    }


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition, pause=0.01):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)
