"""Small projects for the tests of building, and a way to build their sides."""

import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from optstat.measure.compilers.identity import identify
from optstat.measure.compilers.systems import parse_systems
from optstat.measure.process.processes import Launcher
from optstat.measure.project.building import built_sides

from support import need, sh, write

# The Makefile does not list value.h, as many do not list their headers.
MAKE_PROJECT = {
    "Makefile": "CC = gcc\napp: main.o libpart.a\n\t$(CC) -o $@ main.o -L. -lpart\nlibpart.a: lib/part.o\n\tar rc $@ $^\n",
    "main.c": '#include <stdio.h>\nint part(void);\nint main(void) { printf("%d\\n", part()); }\n',
    "lib/part.c": '#include "value.h"\nint part(void) { return VALUE; }\n',
    "lib/value.h": "#ifndef VALUE\n#define VALUE 1\n#endif\n",
}
_identified = {}


def project(files=MAKE_PROJECT, root="p"):
    for name, text in files.items():
        write(f"{root}/{name}", text)
    return Path(root)


def git(arguments, root="p"):
    return sh(
        f"git -C {root} -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always {arguments}"
    )


def commit(tag, root="p"):
    for arguments in ("init -q", "add -A", f"commit -q -m {tag}", f"tag {tag}"):
        git(arguments, root)


@contextmanager
def sides_of(root="p", revisions=(), *, command=None, artifacts=(), train=None, uses_cache=True, **commands):
    need("make", "gcc")
    systems = parse_systems(commands) if commands else []
    for system in systems:
        if system not in _identified:
            with closing(Launcher()) as launcher:
                _identified[system] = identify(launcher, system, Path.cwd())
    options = {"command": command, "artifacts": artifacts, "train": train, "uses_cache": uses_cache}
    identified = [_identified[system] for system in systems]
    with built_sides(Path(root), identified, revisions, jobs=2, progress=lambda *_: None, **options) as sides:
        yield sides


def built(*arguments, **options):
    with sides_of(*arguments, **options) as sides:
        return sides


def printed(side, program="app"):
    assert side.status == "ok", side.message
    return subprocess.run(
        [side.tree.parked / program], capture_output=True, text=True, check=True
    ).stdout.strip()


def modules(side):
    return [compiled.workload.module for compiled in side.compiles]


def snapshot(root="p"):
    """The content and the time of everything below a folder."""
    paths = [Path(root), *Path(root).rglob("*")]
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}
