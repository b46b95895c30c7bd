"""A Dask scheduler and its workers on loopback, started as docs/scale.md says."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

scheduler_of = {}  # the process of each scheduler, by its address


@contextmanager
def cluster(environments):
    """The address, and a worker's process for each of the changes to the environment."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(role, *flags, variables=None):
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "dask",
                    role,
                    "--host=127.0.0.1",
                    "--no-dashboard",
                    "--dashboard-address=127.0.0.1:0",
                    *flags,
                ],
                cwd=folder,
                env=os.environ | {"TMPDIR": str(folder)} | (variables or {}),
                stderr=stack.enter_context((folder / "log").open("a")),
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def wait_for(text, count):
            deadline = time.monotonic() + 60
            while (folder / "log").read_text().count(text) < count:
                assert time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.05)

        scheduler = start("scheduler", "--port=0", "--scheduler-file=scheduler.json")
        workers = [
            start("worker", "--scheduler-file=scheduler.json", "--nthreads=1", "--no-nanny", variables=own)
            for own in environments
        ]
        wait_for("Registered to:", len(workers))
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        scheduler_of[address] = scheduler
        yield address, workers
