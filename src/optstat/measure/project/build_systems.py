"""Choose the command that builds a project, from the files at its root."""

from pathlib import Path

from optstat.model.errors import OptstatError

# The first file that exists decides. A Makefile chooses its own flags, and the others are told to optimise.
_COMMANDS = {
    **dict.fromkeys(("GNUmakefile", "makefile", "Makefile"), "make -j{jobs}"),
    "CMakeLists.txt": "cmake -S . -B {folder} -DCMAKE_BUILD_TYPE=Release && cmake --build {folder} -j {jobs}",
    "meson.build": "meson setup {folder} --buildtype=release && meson compile -C {folder} -j {jobs}",
    "Cargo.toml": "cargo build --release --target-dir target -j {jobs}",
    "configure": "./configure && make -j{jobs}",
}


def default_command(root: Path, jobs: int, project: str) -> str:
    """Return the shell command that builds the project at `root` with `jobs` parallel jobs.

    If no known build system has a file there, raise an OptstatError that calls the project `project`.
    """
    folder = "_build" if (root / "build").is_file() or (root / "build").is_symlink() else "build"
    for file, command in _COMMANDS.items():
        if (root / file).is_file():
            return command.format(jobs=jobs, folder=folder)
    raise OptstatError(
        f"{project}: has no Makefile, CMakeLists.txt, meson.build, Cargo.toml or configure; "
        "say how to build it with --command"
    )
