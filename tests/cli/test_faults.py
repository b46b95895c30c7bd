"""Each fault gets a clear message, and leaves no damage."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import optstat

from samples import write_sample
from support import cli, exact_tables, need, script, wait_until, write

OPTSTAT = [sys.executable, "-m", "optstat"]


@pytest.fixture
def run():
    return write_sample("run", "run")


def test_closed_pipes_lose_neither_the_status_nor_the_run():
    write("a.c", "int f(int *a, int n) { int s = 0; while (n--) s += a[n]; return s; }")
    reading, writing = os.pipe()
    os.close(reading)
    command = [*OPTSTAT, "replay", "a.c", "--with=a=gcc -Os", "--with=b=gcc -O3"]
    statuses = [
        subprocess.run([*command, *gate], stdout=writing, stderr=writing).returncode
        for gate in ([], ["--max-each=code_bytes=0"])
    ]
    os.close(writing)
    assert statuses == [0, 1] and len(optstat.read_all("optstat-runs")) == 2


def test_a_full_standard_output(run):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*OPTSTAT, "show", run], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: standard output: No space left on device\n")


@pytest.mark.parametrize("place", ["/proc/runs", "a.c/runs"])
def test_a_folder_that_cannot_be_written(run, place):
    write("a.c", "")
    cli("show", run, "-o", place).refuses(place.split("/runs")[0])
    cli("replay", "a.c", "--with=gcc", "-o", place).refuses(place.split("/runs")[0])


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:4] + bytes(200) + data[204:]]
)
@pytest.mark.parametrize("file", ["function.parquet", "manifest.json"])
def test_a_damaged_file_is_named(run, file, damage):
    (run / file).write_bytes(damage((run / file).read_bytes()))
    for command in (("show", run), ("diff", run, run), ("history", run, run)):
        cli(*command).refuses(file)


@pytest.mark.parametrize("name", ["../outside.parquet", "ABSOLUTE", "link.parquet", "objects"])
def test_a_run_cannot_reach_outside_its_folder(run, name):
    outside = Path(shutil.copy(run / "function.parquet", "outside.parquet")).absolute()
    (run / "link.parquet").symlink_to(outside)
    if name == "objects":
        (run / name).symlink_to(outside.parent)
    else:
        named = json.dumps(str(outside) if name == "ABSOLUTE" else name)
        write(run / "manifest.json", (run / "manifest.json").read_text().replace('"function.parquet"', named))
    cli("show", run, "-o", "copy").refuses("outside the Run's folder")
    assert not Path("copy").exists()


def test_spaces_and_accents_in_every_path(monkeypatch):
    monkeypatch.setenv("OPTSTAT_CACHE_DIR", "mon cache é")
    write("my dönér/in c/é $#.h", "#define N 3")
    write(
        "my dönér/a b é.c",
        '#include "in c/é $#.h"\nlong f(long *a, long n) {\n long s = 0; while (n--) s = s * N + a[n]; return s; }',
    )
    command = ("replay", "my dönér", "--with=é=gcc -O2", "--with=b=gcc -O2 -funroll-loops", "-o", "ré sults")
    assert ["cache" in cli(*command).err for _ in range(2)] == [False, True]
    found = cli("explain", "ré sults/é", "ré sults/b", "f", "--bisect", "--format=json").json
    assert "line 3 is now unrolled" in found["sentences"][0] and found["cause"]["flags"] == ["-funroll-loops"]
    write("my dönér/in c/é $#.h", "#define N 1000")
    assert "cache" not in cli(*command).err


def test_a_second_command_on_one_run_is_refused_and_harms_nothing(run):
    need("gcc")
    write("a.c", "int f(void) { return 1; }")
    waiting = script(
        "waiting", 'touch started; while [ ! -e go ]; do sleep 0.05; done; exec gcc -c "$1" -o "$2"'
    )
    command = ["replay", "a.c", f"--with=a={waiting} {{in}} {{out}}", "-o", "runs"]
    with subprocess.Popen([*OPTSTAT, *command], stdout=subprocess.DEVNULL) as first:
        wait_until(Path("started").exists)
        refused = [cli(*command), cli("show", run, "-o", "runs/a", "--force")]
        write("go", "")
    for result in refused:
        result.refuses("runs/a", "another command")
    assert first.returncode == 0 and os.listdir("runs") == ["a"]
    assert optstat.read("runs/a").table("function")["name"].to_list() == ["f"]


def test_a_run_that_a_killed_command_had_moved_aside_comes_back(run):
    before = exact_tables(optstat.read(run))
    run.rename(".run.old")
    cli("show", write_sample("csv", "t.csv"), "-o", run).refuses("--force")
    assert exact_tables(optstat.read(run)) == before


def test_no_flipped_bit_gives_a_wrong_number(run):
    data = (run / "function.parquet").read_bytes()
    for place in range(0, len(data), 37):
        (run / "function.parquet").write_bytes(data[:place] + bytes([data[place] ^ 16]) + data[place + 1 :])
        cli("show", run).refuses("function.parquet is not as it was written")


def test_a_read_only_run_is_not_replaced(run, monkeypatch):
    monkeypatch.setattr(
        os, "access", lambda path, mode: (Path(path), mode) != (run, os.W_OK)
    )  # root may write anywhere
    cli("show", write_sample("csv", "t.csv"), "-o", run, "--force").refuses("read-only")
