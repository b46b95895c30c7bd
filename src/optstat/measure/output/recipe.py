"""How a Run's objects were made, kept beside them so that one module can be compiled again.

A Run may come from anyone, so the recipe is sealed with a key that only this user on this machine has.
"""

import hmac
import json
import os
import platform
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.systems import System
from optstat.model.errors import OptstatError
from optstat.model.store.manifest import RECIPE, SEAL

_SEALED_META = ("command", "compiler", "host", "measurement")


@dataclass(frozen=True)
class Recipe:
    """`digests` has each file that was read, and `inputs` those of each module."""

    system: System
    workloads: Mapping[str, Workload]
    inputs: Mapping[str, Sequence[str]]
    digests: Mapping[str, str | None]
    is_own: bool

    def changed(self, module: str, now: Digests) -> list[str]:
        """The compiler's files and the sources that are no longer what they were."""
        files = (*self.system.programs, *self.inputs[module])
        return [file for file in files if now.of(file) != self.digests.get(file)]


def write_recipe(
    folder: Path, meta: Mapping[str, Any], compiles: Iterable[Compile], digests: Digests
) -> None:
    built = sorted((done for done in compiles if done.inputs), key=lambda done: done.workload.module)
    if not built:
        return
    files = list(
        dict.fromkeys([*built[0].system.programs, *(file for done in built for file in done.inputs)])
    )
    places = {file: place for place, file in enumerate(files)}
    document = {
        "system": asdict(built[0].system),
        "files": [[file, digests.of(file)] for file in files],
        "modules": [
            asdict(done.workload) | {"inputs": [places[file] for file in done.inputs]} for done in built
        ],
    }
    text = json.dumps(document, default=os.fspath).encode()
    (folder / RECIPE).write_bytes(text)
    with suppress(OSError):  # without a key, the Run is just asked about like any other
        (folder / SEAL).write_text(_seal(text, meta, _key(create=True)))


def read_recipe(folder: Path, meta: Mapping[str, Any]) -> Recipe | None:
    if not (path := folder / RECIPE).is_file():
        return None
    text, is_own = path.read_bytes(), False
    with suppress(OSError):
        is_own = hmac.compare_digest(
            (folder / SEAL).read_bytes(), _seal(text, meta, _key(create=False)).encode()
        )
    try:
        document = json.loads(text)
        files = [str(file) for file, _ in document["files"]]
        facts: dict[str, Any] = document["system"]
        facts |= {name: tuple(map(str, value)) for name, value in facts.items() if isinstance(value, list)}
        system = System(**facts)
        workloads = {
            str(m["module"]): Workload(
                m["module"],
                Path(m["source"]),
                str(m["argument"]),
                Path(m["directory"]),
                tuple(map(str, m["flags"])),
            )
            for m in document["modules"]
        }
        inputs = {str(m["module"]): [files[place] for place in m["inputs"]] for m in document["modules"]}
        return Recipe(system, workloads, inputs, dict(document["files"]), is_own)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise OptstatError(f"{path}: damaged: {error!r:.100}") from None


def _seal(text: bytes, meta: Mapping[str, Any], key: bytes) -> str:
    facts = json.dumps([platform.node(), os.getuid(), *map(meta.get, _SEALED_META)], sort_keys=True)
    return hmac.new(key, facts.encode() + text, "sha256").hexdigest()


def _key(*, create: bool) -> bytes:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = Path(home, "optstat", "key")
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"key.{secrets.token_hex(4)}")
        draft.touch(mode=0o600)
        draft.write_bytes(secrets.token_bytes(32))
        with suppress(FileExistsError):  # another command was first
            os.link(draft, path)
        draft.unlink()
    return path.read_bytes()
