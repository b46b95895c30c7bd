"""Recognise a stored Run by its manifest. Nothing heavy is imported, so a measurement starts at once."""

import json
from pathlib import Path
from typing import Any

from optstat.model.errors import OptstatError

# A new version needs a migration in `read_manifest`: every stored Run must open for ever.
FORMAT_VERSION = 1
FORMAT_NAME = "optstat-run"
MANIFEST = "manifest.json"
OBJECTS = "objects"
EVIDENCE = "evidence"
RECIPE = "recipe.json"
SEAL = "recipe.seal"


def is_run(folder: Path) -> bool:
    """Return whether a folder looks like a stored Run.

    It must have a manifest.json. Since other tools use that file name too, the manifest must also mention
    optstat's format, or the folder must hold a Parquet file.
    """
    manifest = folder / MANIFEST
    mark = f'"{FORMAT_NAME}"'.encode()
    return manifest.is_file() and (any(folder.glob("*.parquet")) or mark in manifest.read_bytes())


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the JSON document of a Run's manifest. Raise if it is malformed, or of a newer version."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OptstatError(f"{path}: not valid JSON: {error}") from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if type(version) is not int or version < 1:
        raise OptstatError(f"{path}: not the manifest of a Run: it has no format_version")
    if version > FORMAT_VERSION:
        raise OptstatError(
            f"{path}: the Run has format version {version}, newer than the {FORMAT_VERSION} "
            "that this optstat reads; upgrade optstat"
        )
    if not isinstance(manifest.get("meta"), dict):
        raise OptstatError(f"{path}: damaged manifest: it has no meta")
    return dict(manifest)
