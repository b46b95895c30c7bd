"""Make the meta that says where, when and how a Run was measured."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from optstat import __version__
from optstat.formats.reading.request import path_text
from optstat.measure.compilers.systems import System
from optstat.model.environment import environment


def shared_meta(
    measurement: str, root: Path | None, jobs: int, worker_hosts: Collection[str] | None
) -> dict[str, Any]:
    """Return the Run metadata, such as time, host and commit, that all systems of one measurement share.

    `root` is the folder of the sources, if there is one. `jobs` is the number of parallel jobs, and
    `worker_hosts` names the cluster's machines, or is None without a cluster. `measurement` is a
    random id, which tells a later diff that these Runs were sampled together and can be compared pair by
    pair.
    """
    return {
        "measurement": measurement,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": {"name": platform.node(), "system": platform.system(), "machine": platform.machine()},
        # The machines of a cluster do the measuring, so this one's CPU says nothing then.
        "environment": environment(cpu=_cpu_name(), cpu_count=os.cpu_count()) if worker_hosts is None else {},
        "commit": root and _commit(root),
        "corpus": root and path_text(root),
        "jobs": jobs,
        **({"workers": sorted(worker_hosts)} if worker_hosts is not None else {}),
        "optstat": __version__,
    }


def system_meta(system: System, position: int) -> dict[str, Any]:
    """Return the Run metadata that describes one system: its name, its command and its compiler's version.

    `position` is the system's index among those that were measured together, and is recorded too.
    """
    return {
        "system": system.name,
        "command": system.command,
        "compiler": system.version,
        "position": position,
        **({"detail": system.family.detail} if system.family.detail else {}),
    }


def _cpu_name() -> str | None:
    """Return the model of this machine's CPU, or None if the system does not say."""
    try:
        if platform.system() == "Darwin":
            asked = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.run(asked, capture_output=True, text=True).stdout.strip() or None
        with open("/proc/cpuinfo", errors="replace") as stream:
            first_cpu = stream.read(4096)
    except OSError:
        return None
    # Linux on Arm gives no name, but the number of the design.
    if name := re.search(r"(?m)^model name\s*: (.+)|^(CPU part)\s*: (.+)", first_cpu):
        return " ".join(filter(None, name.groups()))
    return None


def _commit(root: Path) -> str | None:
    """Return the id of the git commit that is checked out at `root`, or None if there is none."""
    if not shutil.which("git"):
        return None
    answer = subprocess.run(["git", "-C", root, "rev-parse", "--verify", "HEAD"], capture_output=True)
    return None if answer.returncode else answer.stdout.decode().strip()
