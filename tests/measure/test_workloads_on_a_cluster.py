import os
import signal
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest
from built_sides import GivenLayouts, bench, samples, side, statuses, timed

import optstat
from optstat.measure.layouts.layout import Layout
from optstat.measure.process import heartbeat
from optstat.measure.running.depot import Depot
from optstat.model.scratch import new_folder_name
from optstat.model.store.destination import remove_leftovers

from clusters import cluster, scheduler_of
from support import is_running, lacking, need, script, sh, wait_until, write


@pytest.fixture(autouse=True)
def dask():
    need("gcc")
    if not find_spec("distributed"):
        lacking("the cluster extra")


def linked_side(name, number):
    """A side whose program finds its library by an absolute RPATH, and prints that library's number."""
    built = side(name, probe="true")
    with built.tree.in_place() as root:
        write(root / "lib.c", f"int number(void) {{ return {number}; }}")
        write(
            root / "app.c",
            '#include <stdio.h>\nint number(void); int main() { printf("BenchmarkN 1 %d ns/op\\n", number()); }',
        )
        sh(f"gcc -shared -fPIC {root}/lib.c -o {root}/libn.so")
        sh(f"gcc {root}/app.c -L{root} -ln -Wl,--disable-new-dtags,-rpath,{root} -o {root}/real")
        (root / "app").symlink_to(root / "real")
    return built


def test_rounds_stay_whole_and_sides_keep_their_libraries_although_a_worker_dies():
    sides, log, gate = (
        [linked_side("a", 1), linked_side("b", 2)],
        Path("log").absolute(),
        Path("gate").absolute(),
    )
    # Whatever lies at the path of the build must not be loaded.
    sh("cp -a parked/a side")
    # The first worker to come to round 3 stops in it, with files out of their places.
    probe = f'echo "$ROUND $WORKER $PWD" >> {log}; [ $ROUND = 3 ] && mkdir {gate} && touch {gate}/$WORKER && sleep 100; true'
    by_round = {
        number: {
            name: Layout(
                number,
                {"probe": Path(script(f"{name}{number}", probe + " 2>&-")).absolute()},
                {"ROUND": str(number)},
            )
            for name in "ab"
        }
        for number in range(6)
    }
    with cluster([{"WORKER": "0"}, {"WORKER": "1"}]) as (address, workers):

        def kill_the_stopped_worker():
            wait_until(lambda: any(gate.glob("*")))
            workers[int(next(gate.iterdir()).name)].kill()

        threading.Thread(target=kill_the_stopped_worker, daemon=True).start()
        layouts = GivenLayouts(by_round, {})
        runs = timed(sides, bench("./app"), rounds=6, layouts=layouts, cluster=address, w="./probe")
    assert [samples(run, "ns/op", "BenchmarkN") for run in runs] == [
        dict.fromkeys(range(6), n) for n in (1, 2)
    ]
    assert statuses(runs[1]) == {"BenchmarkN": "ok", "w": "ok"} and runs[0].meta["workers"] == [
        os.uname().nodename
    ]
    lines = log.read_text().splitlines()
    for number in range(6):
        last_two = [line for line in lines if line.startswith(f"{number} ")][-2:]
        assert len(last_two) == 2 and len(set(last_two)) == 1
    assert not Path(*Path(lines[0].split()[2]).parts[:3]).exists()


def test_another_command_that_clears_up_takes_no_folder_from_a_worker(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    folder, make, made = Path(new_folder_name()).absolute(), Path.mkdir, []

    def make_and_clear_up(path, *arguments, **options):
        make(path, *arguments, **options)
        made.append(path)
        if len(made) == 1:
            remove_leftovers()
            assert not folder.exists()

    monkeypatch.setattr(Path, "mkdir", make_and_clear_up)
    depot = Depot(folder, folder / "place", Path())
    for _ in range(2):  # The second time, this process has guarded a folder of that name before.
        with depot.holding(["tree"]) as lacking:
            remove_leftovers()
            assert lacking == ["tree"] and (folder / "parcels").is_dir()
        remove_leftovers()
        assert folder.exists()
        depot.remove()
        assert not folder.exists()


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_scheduler_that_stops_answering_is_an_error(blow, monkeypatch):
    pid = Path("pid").absolute()
    with cluster([{}]) as (address, _):

        def strike():
            wait_until(lambda: pid.exists() and pid.read_text())
            scheduler_of[address].send_signal(blow)
            monkeypatch.setattr(heartbeat, "SILENT_SECONDS", 3)

        threading.Thread(target=strike, daemon=True).start()
        with pytest.raises(optstat.OptstatError, match=r"the scheduler (stopped answering|is gone)"):
            timed(
                [side("a", app=f"echo $$ > {pid}; exec sleep 100")], timeout=200, cluster=address, w="./app"
            )
    wait_until(lambda: not is_running(int(pid.read_text())))
