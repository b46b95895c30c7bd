"""Convert between a Run's declarations and the entries of its manifest.

Every key on disk is spelled out here, so a change to a dataclass cannot change the format by accident.
Reading passes over unknown keys, which lets a later release add optional ones without a new version.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from optstat.model.catalog import STANDARD
from optstat.model.columns import Column, Info, Metric
from optstat.model.meta import Meta
from optstat.model.registry import Registry
from optstat.model.store.manifest import FORMAT_NAME, FORMAT_VERSION
from optstat.model.table import Kind, Shape

_OPTIONAL_METRIC_KEYS = (
    "type",
    "unit",
    "better",
    "aggregate",
    "description",
    "floor",
    "dims",
    "noisy",
    "estimated",
)


@dataclass(frozen=True)
class Checksum:
    """A Checksum holds the size in bytes and the XXH3 digest that a file had when it was written."""

    size: int
    digest: str


@dataclass(frozen=True)
class StoredTable:
    """A StoredTable holds a table's name and keys, and names the Parquet file for each of its shapes."""

    name: str
    keys: tuple[str, ...]
    files: Mapping[Shape, str]


@dataclass(frozen=True)
class Manifest:
    """A Manifest holds what manifest.json says. `native` names the file of the source's own rows, if any."""

    meta: dict[str, Any]
    registry: Registry
    tables: list[StoredTable]
    native: str | None
    checksums: Mapping[str, Checksum]


def manifest_to_json(manifest: Manifest) -> dict[str, Any]:
    """Return the JSON document of a manifest, in the current format version."""
    return {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "meta": manifest.meta,
        "registry": [_column_to_json(column) for column in manifest.registry.values()],
        # This stands apart from the registry, in which the first release refuses keys that it does not know.
        "build_metrics": [name for name, metric in manifest.registry.metrics.items() if metric.of_build],
        "tables": [_table_to_json(table) for table in manifest.tables],
        "native": manifest.native,
        "files": {
            file: {"bytes": checksum.size, "xxh3": checksum.digest}
            for file, checksum in manifest.checksums.items()
        },
    }


def manifest_from_json(document: Mapping[str, Any]) -> Manifest:
    """Return the manifest that a JSON document describes.

    A missing or misshapen key raises KeyError, TypeError, AttributeError or ValueError.
    """
    build_metrics = _build_metrics(document)
    return Manifest(
        meta=document["meta"],
        registry=Registry(_column_from_json(entry, build_metrics) for entry in document["registry"]),
        tables=[_table_from_json(entry) for entry in document["tables"]],
        native=document.get("native") or None,
        checksums={
            file: Checksum(entry["bytes"], entry["xxh3"]) for file, entry in document.get("files", {}).items()
        },
    )


def _build_metrics(document: Mapping[str, Any]) -> set[str]:
    """Return the names of the metrics in a Run's manifest that measure the build, such as compile time.

    The manifest, `document`, normally lists them. An old manifest does not, so the names are then inferred.
    They are optstat's built-in build metrics, the metrics marked as measured once for each build, and every
    metric that a formula computed from one of those.
    """
    if "build_metrics" in document:
        return set(document["build_metrics"])
    meta = Meta(document["meta"])
    names = {name for name, metric in STANDARD.metrics.items() if metric.of_build} | set(meta.measured_once)
    # A later `derive` may have read the results of an earlier one, which are listed before its own.
    for name, inputs in meta.formula_inputs.items():
        if names.intersection(inputs):
            names.add(name)
    return names


def _column_to_json(column: Column) -> dict[str, Any]:
    """Return the manifest's registry entry for the declaration of a column."""
    if isinstance(column, Info):
        return {"name": column.name, "kind": "info", "description": column.description}
    return {
        "name": column.name,
        "kind": "metric",
        "type": column.type,
        "unit": column.unit,
        "better": column.better,
        "aggregate": column.aggregate,
        "description": column.description,
        "floor": column.floor,
        "dims": dict(column.dims),
        "noisy": column.noisy,
        "estimated": column.estimated,
    }


def _column_from_json(entry: Mapping[str, Any], build_metrics: set[str]) -> Column:
    """Return the declaration of a column from its JSON entry in a manifest.

    A metric whose name is in `build_metrics` is marked as measuring the build, as compile time does.
    """
    if entry["kind"] == "info":
        return Info(entry["name"], entry.get("description", ""))
    if entry["kind"] != "metric":
        raise ValueError(f"the column {entry['name']} is of the unknown kind {entry['kind']}")
    given = {key: entry[key] for key in _OPTIONAL_METRIC_KEYS if key in entry}
    return Metric(entry["name"], **given, of_build=entry["name"] in build_metrics)


def _table_to_json(table: StoredTable) -> dict[str, Any]:
    """Return the manifest's entry for a table and the files of its frames."""
    frames = [{"kind": shape.kind, "dims": shape.dims, "file": file} for shape, file in table.files.items()]
    return {"name": table.name, "keys": table.keys, "frames": frames}


def _table_from_json(entry: Mapping[str, Any]) -> StoredTable:
    """Return the table that an entry of the manifest describes. Raise ValueError if it is misshapen."""
    if not isinstance(entry["name"], str):
        raise ValueError(f"the name of the table {entry['name']} is not text")
    for frame in entry["frames"]:
        if frame["kind"] not in get_args(Kind):
            raise ValueError(f"a frame of the table {entry['name']} is of the unknown kind {frame['kind']}")
    files = {Shape(frame["kind"], tuple(frame["dims"])): frame["file"] for frame in entry["frames"]}
    return StoredTable(entry["name"], tuple(entry["keys"]), files)
