"""Make and keep a module's evidence: its object with source lines, and its compiler's optimisation remarks.

`explain` and `--why` need these, and they take a second compile. So they are kept in the cache, and on
request in the Run. They are stored as a zip archive of the compiler's own files.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.measure.compilers.families import CompilerFamily
from optstat.model.errors import OptstatError
from optstat.model.store.manifest import EVIDENCE

_OBJECT = "object"
_REMARK_SUFFIXES = (".opt.yaml", ".opt-record.json.gz")
_MOST_BYTES = 4 << 30  # An archive that unpacks to more is taken for damaged.


@dataclass(frozen=True)
class ModuleEvidence:
    """A ModuleEvidence holds what compiling one module with debug information and remarks gave."""

    code: bytes  # the object file
    remark_files: Mapping[str, bytes]  # the content of each file of remarks, by its name

    @classmethod
    def left_in(cls, folder: Path, code: bytes) -> "ModuleEvidence":
        """Return the evidence of a compile that made the object `code`, and wrote its remarks to `folder`."""
        files = (path for path in sorted(folder.iterdir()) if path.name.endswith(_REMARK_SUFFIXES))
        return cls(code, {path_text(path.name): path.read_bytes() for path in files})

    @classmethod
    def unpacked(cls, archive: bytes) -> "ModuleEvidence":
        """Return the evidence in the bytes of a zip archive. Raise OptstatError if it is damaged."""
        try:
            with zipfile.ZipFile(io.BytesIO(archive)) as opened:
                if sum(member.file_size for member in opened.infolist()) > _MOST_BYTES:
                    raise OptstatError("it is too large")
                files = {name: opened.read(name) for name in opened.namelist()}
            return cls(files.pop(_OBJECT), files)
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError, OSError):
            raise OptstatError("it is damaged") from None

    def packed(self) -> bytes:
        """Return the evidence as the bytes of a zip archive."""
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as opened:
            for name, content in {_OBJECT: self.code, **self.remark_files}.items():
                opened.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return archive.getvalue()


def evidence_flags(family: CompilerFamily) -> tuple[str, ...]:
    """Return the flags that make a compiler give source lines and remarks, or () if none are known."""
    return ("-g", family.debug_flag, "-gno-split-dwarf", *family.remark_flags) if family.debug_flag else ()


def evidence_path(folder: Path, module: str) -> Path:
    """Return where the Run that is stored in `folder` keeps a module's evidence, if it keeps any."""
    return folder / EVIDENCE / f"{module}.zip"
