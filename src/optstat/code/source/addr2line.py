"""Keep addr2line running on one file, so that it reads the debug information once for many questions."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Self, cast

from optstat.code.tools import ToolError

_TIMEOUT_SECONDS = 600
_END = 0  # An answer has no last line of its own, so the echo of one more address ends a batch.
_ECHO = re.compile(r"0x[0-9a-f]+\n")


class Addr2line:
    """An Addr2line is a process of the `tool`, GNU's or LLVM's, which ends with its `with` block."""

    def __init__(self, tool: Sequence[str], file: str) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  It is closed on exit.
        self._process = subprocess.Popen(
            [*tool, "--addresses", "--functions", "--inlines", "-e", file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            errors="replace",
            env={**os.environ, "DEBUGINFOD_URLS": ""},
        )
        self._input, self._output = cast(IO[str], self._process.stdin), cast(IO[str], self._process.stdout)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(OSError):
            self._input.close()
        self._output.close()
        self._process.wait()
        self._errors.close()

    def ask(self, addresses: Sequence[int]) -> list[str]:
        """Return the tool's lines for each address: a function and a place for each frame."""
        # The tool answers as it reads, so both pipes would fill if one thread served them.
        writer = threading.Thread(target=self._write, args=([*addresses, _END],), daemon=True)
        watchdog = threading.Timer(_TIMEOUT_SECONDS, self._process.kill)
        with self._lock:
            writer.start()
            watchdog.start()
            try:
                answers = self._read(len(addresses))
            except BaseException:
                self._process.kill()  # Its later answers would be out of step.
                raise
            finally:
                watchdog.cancel()
                writer.join()
        return answers

    def _write(self, addresses: Sequence[int]) -> None:
        with suppress(OSError):  # The reader notices that the tool has ended.
            self._input.write("".join(f"{address:#x}\n" for address in addresses))
            self._input.flush()

    def _read(self, count: int) -> list[str]:
        """Return the next `count` answers. What precedes the first is the rest of the previous batch."""
        answers: list[str] = []
        for line in self._output:
            if _ECHO.fullmatch(line):
                if len(answers) == count:
                    return answers
                answers.append("")
            elif answers:
                answers[-1] += line
        self._process.wait()
        cause = os.pread(self._errors.fileno(), 200, 0).decode(errors="replace").strip()
        raise ToolError(f"addr2line failed: {cause}")
