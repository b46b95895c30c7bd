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
    folder: Path,
    meta: Mapping[str, Any],
    compiles: Iterable[Compile],
    digests: Digests,
    side: Mapping[str, Any] | None = None,
) -> None:
    """Write recipe.json into a Run's folder, to record how one system's object files were compiled.

    The file holds the compile commands, and hashes of the compiler's files and of the sources. A signature of
    the file and of the Run's metadata `meta` is written beside it, to prove later that this user made the
    Run. Nothing is written if none of the `compiles` kept an object file. `side` is as in Recipe.
    """
    if (recipe := recipe_of(compiles, digests)) is None:
        return
    content = encode_recipe(replace(recipe, side=side or {}))
    (folder / RECIPE).write_bytes(content)
    with suppress(OSError):  # Without a seal, the user is asked about this Run as about a stranger's.
        (folder / SEAL).write_text(_seal(content, meta, _user_key(create=True)))


def recipe_of(compiles: Iterable[Compile], digests: Digests) -> Recipe | None:
    """Return the record of one system's `compiles`, with the hashes that `digests` gives of their files.

    Return None if none of the compiles kept an object file.
    """
    built = sorted(
        (compiled for compiled in compiles if compiled.inputs), key=lambda compiled: compiled.workload.module
    )
    if not built:
        return None
    system = built[0].system
    files = dict.fromkeys([*system.programs, *(file for compiled in built for file in compiled.inputs)])
    return Recipe(
        system,
        workloads={compiled.workload.module: compiled.workload for compiled in built},
        inputs={compiled.workload.module: compiled.inputs for compiled in built},
        digests={file: digests.of(file) for file in files},
        cached={compiled.workload.module: compiled.made_in for compiled in built if compiled.made_in},
        edited=frozenset(file for file in files if digests.of(file) and digests.was_touched(file)),
    )


def read_recipe(folder: Path, meta: Mapping[str, Any]) -> Recipe | None:
    """Return the record of how a Run's objects were compiled, or None if `folder` has no recipe.json.

    The result's `is_own` says whether this user signed the file, on this machine, for a Run with this `meta`.
    A damaged file raises OptstatError.
    """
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
    """Return whether the signature file in a Run's folder was made by this user on this machine.

    The signature must cover `content`, the bytes of the Run's recipe.json, and the Run's metadata `meta`. The
    result is False if the signature or the user's key cannot be read.
    """
    try:
        expected = _seal(content, meta, _user_key(create=False))
        return hmac.compare_digest((folder / SEAL).read_bytes(), expected.encode())
    except OSError:
        return False


def _seal(content: bytes, meta: Mapping[str, Any], key: bytes) -> str:
    """Return a signature (HMAC with the secret `key`) of `content`, the bytes of a Run's recipe.json.

    The signature also covers the host name, the user id and some fields of the Run's metadata `meta`. So it
    is not valid for another machine, user or Run.
    """
    facts = json.dumps([platform.node(), os.getuid(), *map(meta.get, _SEALED_META)], sort_keys=True)
    return hmac.new(key, facts.encode() + content, "sha256").hexdigest()


def _user_key(*, create: bool) -> bytes:
    """Return the secret key, kept in the user's state folder, with which optstat signs the user's Runs.

    If there is no key yet, one is generated when `create` is set, and otherwise OSError is raised.
    """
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
