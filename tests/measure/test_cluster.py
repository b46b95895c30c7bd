import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import optstat

from clusters import cluster
from support import exact_tables, lacking, need, script, wait_until, write

LEVELS = {"a": "gcc -O0", "b": "gcc -O2"}


@pytest.fixture(autouse=True)
def sources(monkeypatch):
    monkeypatch.setenv("OPTSTAT_CACHE_SPOT_CHECK", "0")
    need("gcc")
    if not find_spec("distributed"):
        lacking("the cluster extra")
    for number in range(12):
        write(f"src/f{number}.c", f"int f{number}(int x) {{ return x / {number + 2}; }}")


def start(command, *arguments, systems=LEVELS):
    flags = [f"--with={name}={text}" for name, text in systems.items()]
    argv = [sys.executable, "-m", "optstat", command, *arguments, *flags, "-o", "runs"]
    return subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def ending(process):
    message = process.communicate(timeout=200)[1]
    return process.returncode, message


def test_a_worker_is_killed_midway_and_the_result_is_that_of_a_local_run():
    write("src/broken.c", "int f(")
    log, gate = write("log", "").absolute(), Path("gate").absolute()
    # The first worker stops in its third compile, so it surely dies with work in hand.
    cc = script(
        "cc",
        f'case "$*" in *.c\\ *) echo "${{WORKER:-here}} $*" >> {log}; '
        f'[ "$WORKER" = one ] && [ $(grep -c ^one {log}) = 3 ] && touch {gate} && sleep 100;; esac; exec gcc "$@"',
    )
    systems = {"a": f"{cc} -O0", "b": f"{cc} -O2"}
    with cluster([{"WORKER": "one"}, {"WORKER": "two"}]) as (address, workers):
        process = start("replay", "src", f"--cluster={address}", systems=systems)
        wait_until(gate.exists)
        workers[0].kill()
        status, message = ending(process)
        assert status == 0, message
        places = {}
        for worker, *words in map(str.split, log.read_text().splitlines()):
            places.setdefault(Path(words[-3]).name, {})[words[0]] = worker
        assert all(own["-O0"] == own["-O2"] for own in places.values()) and len(places) == 13
        assert (
            "24 compiles came from the cache"
            in ending(start("replay", "src", f"--cluster={address}", systems=systems))[1]
        )
    local = optstat.replay("src", systems, "local", cache=False)
    assert list(map(exact_tables, optstat.read_all("runs"))) == list(map(exact_tables, local))


def test_versus_rounds_and_traces_on_a_cluster():
    for name in ("x", "y"):
        write(
            f"k/{name}.c",
            f"volatile int {name}; void optstat_run(void) {{ for (int i = 0; i < 99; i++) {name} += i; }}",
        )
    with cluster([{}, {}]) as (address, _):
        assert ending(start("versus", "k", f"--cluster={address}", "--rounds=3"))[0] == 0
        remote, local = optstat.read("runs/b"), optstat.versus("k", LEVELS, "local", rounds=1)[1]
        assert exact_tables(remote)["function"] == exact_tables(local)["function"]
        assert remote.table("benchmark").select("name", "kernel_ns_samples").rows() == [("x", 3), ("y", 3)]
        assert (remote.meta["layouts"], remote.meta["relinked"]) == ([[0, 1, 2]], True)
        assert Path("runs/b/objects/x.c.o").read_bytes() == Path("local/b/objects/x.c.o").read_bytes()
        assert (
            ending(start("replay", "k", f"--cluster={address}", "--rounds=2", "--trace", "--force"))[0] == 0
        )
        run = optstat.read("runs/a")
        assert run.table("module")["compile_ns_samples"].to_list() == [2, 2] and run.table("pass").height


def test_a_worker_with_another_compiler_is_refused():
    Path("bin").mkdir()
    script("bin/gcc", 'exec /usr/bin/gcc -fno-inline "$@"')
    with cluster([{}, {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}]) as (address, _):
        status, message = ending(start("replay", "src", f"--cluster={address}"))
    assert (status, message.count("\n")) == (2, 1) and "is refused" in message and "gcc" in message
    assert not Path("runs").exists()


def test_a_compile_that_fails_only_on_a_worker_is_no_result():
    cc = script(
        "cc", 'case "$WORKER$*" in one*.c\\ *) echo "error: no k.h" >&2; exit 1;; esac; exec gcc "$@"'
    )
    with cluster([{"WORKER": "one"}]) as (address, _):
        for command in ("replay", "versus"):
            status, message = ending(start(command, "src/f0.c", f"--cluster={address}", systems={"a": cc}))
            assert status == 2 and "compiles here, but not on a worker" in message and "no k.h" in message


def test_no_scheduler_is_one_line():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        status, message = ending(
            start("replay", "src", f"--cluster=tcp://127.0.0.1:{silent.getsockname()[1]}")
        )
    assert (status, message.count("\n")) == (2, 1) and "no Dask scheduler answers" in message
