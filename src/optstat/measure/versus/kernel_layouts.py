"""Link one compiled kernel to the harness in many layouts."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from optstat.measure.layouts.layout import padded_environment
from optstat.measure.layouts.link_command import LinkCommand, LinkError
from optstat.measure.layouts.relinker import Relinker
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.programs import Program


class KernelLayouts:
    """A KernelLayouts object holds the layouts of `program`, which was linked in `directory`.

    The objects keep their order, since the harness's `main` must win over a kernel's. Padding moves them.
    """

    def __init__(self, program: Program, directory: Path) -> None:
        self._program, self._directory = program, directory
        self._relinker: Relinker | None = None
        self._layouts: dict[int, Program] = {}
        self._folders: list[Path] = []
        self._pads_environment = True
        # If the kernel has one layout, this says why, in a clause that can follow its name.
        self.why_fixed = None if program.executable else "ran in a JIT"

    def __contains__(self, number: int) -> bool:
        return number in self._layouts

    def __getitem__(self, number: int) -> Program:
        return self._layouts[number]

    def add(self, launcher: Launcher, number: int, timeout: float) -> None:
        """Make the layout with this number. If a link fails, it and all later ones are as first linked."""
        program = self._program
        if program.executable and not self.why_fixed:
            try:
                if self._relinker is None:
                    command = LinkCommand.of(program.link, self._directory, {})
                    self._relinker = Relinker.padding(command, program.executable, self._new_folder())
                path = self._new_folder() / program.executable.name
                self._relinker.link(launcher, path, timeout)
                program = replace(program, argv=(str(path),), executable=path)
            except LinkError as error:
                self.why_fixed = str(error)
        self._layouts[number] = replace(
            program, variables=padded_environment() if self._pads_environment else {}
        )

    def give_up(self, reason: str) -> None:
        """Use the program as it was first linked from now on, for this reason."""
        self.why_fixed, self._pads_environment = reason, False
        self._layouts = dict.fromkeys(self._layouts, self._program)

    def remove_files(self) -> None:
        """Remove the files of all layouts, which can then no longer be run."""
        while self._folders:
            shutil.rmtree(self._folders.pop())

    def _new_folder(self) -> Path:
        """Make a folder beside that of the first program, whose path has the same length."""
        assert self._program.executable
        self._folders.append(Path(tempfile.mkdtemp(dir=self._program.executable.parent.parent)))
        return self._folders[-1]
