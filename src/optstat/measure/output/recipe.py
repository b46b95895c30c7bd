"""Write and read a Run's recipe, which lies beside its objects and says how they were made.

A Run may come from anyone, and `explain` runs the commands in its recipe. So the recipe is sealed with a key
that only this user on this machine has.
"""

import hmac
import json
import os
import platform
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.digests import Digests
from optstat.measure.output.recipe_format import Recipe, decode_recipe, encode_recipe
from optstat.model.errors import OptstatError
from optstat.model.store.manifest import RECIPE, SEAL

# The seal covers these fields as they are stored, so that a recipe cannot be moved into another Run.
_SEALED_META = ("command", "compiler", "host", "measurement")
_KEY_BYTES = 32


def write_recipe(
    folder: Path, meta: Mapping[str, Any], compiles: Iterable[Compile], digests: Digests
) -> None:
    """Write the recipe of one system's compiles and its seal into a Run's folder, if any object was kept."""
    built = sorted(
        (compiled for compiled in compiles if compiled.inputs), key=lambda compiled: compiled.workload.module
    )
    if not built:
        return
    system = built[0].system
    files = dict.fromkeys([*system.programs, *(file for compiled in built for file in compiled.inputs)])
    recipe = Recipe(
        system,
        workloads={compiled.workload.module: compiled.workload for compiled in built},
        inputs={compiled.workload.module: compiled.inputs for compiled in built},
        digests={file: digests.of(file) for file in files},
    )
    content = encode_recipe(recipe)
    (folder / RECIPE).write_bytes(content)
    with suppress(OSError):  # Without a seal, the user is asked about this Run as about a stranger's.
        (folder / SEAL).write_text(_seal(content, meta, _user_key(create=True)))


def read_recipe(folder: Path, meta: Mapping[str, Any]) -> Recipe | None:
    """Return the recipe in a Run's folder, marked with whether this user sealed it, or None without one."""
    path = folder / RECIPE
    if not path.is_file():
        return None
    content = path.read_bytes()
    try:
        recipe = decode_recipe(content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise OptstatError(f"{path}: damaged: {error!r:.100}") from None
    return replace(recipe, is_own=_is_sealed_by_user(folder, content, meta))


def _is_sealed_by_user(folder: Path, content: bytes, meta: Mapping[str, Any]) -> bool:
    """Return whether the seal in a Run's folder is this user's, for this recipe and meta."""
    try:
        expected = _seal(content, meta, _user_key(create=False))
        return hmac.compare_digest((folder / SEAL).read_bytes(), expected.encode())
    except OSError:
        return False


def _seal(content: bytes, meta: Mapping[str, Any], key: bytes) -> str:
    """Return a signature that ties a recipe's content to this machine, this user and the Run's meta."""
    facts = json.dumps([platform.node(), os.getuid(), *map(meta.get, _SEALED_META)], sort_keys=True)
    return hmac.new(key, facts.encode() + content, "sha256").hexdigest()


def _user_key(*, create: bool) -> bytes:
    """Return the user's secret key. If there is none, make one with `create`, and else raise OSError."""
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = Path(home, "optstat", "key")
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"key.{secrets.token_hex(4)}")
        draft.touch(mode=0o600)
        draft.write_bytes(secrets.token_bytes(_KEY_BYTES))
        with suppress(FileExistsError):  # Another command made the key first.
            os.link(draft, path)
        draft.unlink()
    return path.read_bytes()
