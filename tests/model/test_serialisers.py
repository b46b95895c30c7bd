"""The manifest of a stored Run stays readable across releases."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import optstat
from optstat import Info, Metric, Registry, Run, Table

from support import cli


def save_run(*metrics, **meta):
    rows = pl.DataFrame({"name": ["f"], "note": ["text"], **{metric.name: [1] for metric in metrics}})
    run = Run(meta, Registry([*metrics, Info("note")]), {"benchmark": Table("benchmark", ("name",), rows)})
    run.save("run")
    return run


def edit_manifest(change):
    path = Path("run/manifest.json")
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def build_metrics(run):
    return {name for name, metric in run.registry.metrics.items() if metric.of_build}


ENTRIES = {
    "manifest": lambda manifest: manifest,
    "metric": lambda manifest: manifest["registry"][0],
    "info": lambda manifest: manifest["registry"][1],
    "table": lambda manifest: manifest["tables"][0],
    "frame": lambda manifest: manifest["tables"][0]["frames"][0],
    "file": lambda manifest: manifest["files"]["benchmark.parquet"],
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_unknown_key_is_passed_over(entry):
    run = save_run(Metric("size", unit="bytes", better="lower"))
    edit_manifest(lambda manifest: ENTRIES[entry](manifest).update(from_a_later_release={"any": [1]}))
    loaded = optstat.read("run")
    assert dict(loaded.registry) == dict(run.registry)
    assert_frame_equal(loaded.table("benchmark"), run.table("benchmark"))


@pytest.mark.parametrize("entry", ["metric", "frame"])
def test_an_unknown_kind_is_refused(entry):
    save_run(Metric("size"))
    edit_manifest(lambda manifest: ENTRIES[entry](manifest).update(kind="histogram"))
    cli("show", "run").refuses("damaged manifest", "unknown kind histogram")


def test_of_build_is_read_as_it_was_saved_whatever_the_catalog_and_the_meta_say():
    save_run(Metric("setup", of_build=True), Metric("compile_ns"), Metric("walk"), measured_once=["walk"])
    assert build_metrics(optstat.read("run")) == {"setup"}


def test_a_registry_entry_has_only_the_keys_that_the_first_release_accepts():
    save_run(Metric("setup", of_build=True))
    manifest = json.loads(Path("run/manifest.json").read_text())
    accepted = "name kind type unit better aggregate description floor dims noisy estimated"
    assert set(manifest["registry"][0]) == set(accepted.split())
    assert manifest["build_metrics"] == ["setup"]


def test_a_manifest_of_the_first_release_gets_its_build_metrics_from_the_catalog_and_the_meta():
    inputs = {
        "from_catalog": ["compile_ns", "kernel_ns"],
        "from_once": ["link_time"],
        "from_derived": ["from_once"],
        "from_neither": ["kernel_ns"],
    }
    names = ["compile_ns", "link_time", "kernel_ns", "linked_list_ns", *inputs]
    save_run(*map(Metric, names), measured_once=["link_time"], formula_inputs=inputs)
    edit_manifest(lambda manifest: manifest.pop("build_metrics"))
    expected = {"compile_ns", "link_time", "from_catalog", "from_once", "from_derived"}
    assert build_metrics(optstat.read("run")) == expected


def test_a_metric_that_is_derived_from_one_of_the_build_is_of_the_build_too():
    run = save_run(Metric("setup", of_build=True), Metric("walk"))
    derived = optstat.derive(run, {"mixed": "setup / walk", "indirect": "mixed + 1", "other": "2 * walk"})
    assert build_metrics(derived) == {"setup", "mixed", "indirect"}
    derived.save("derived")
    again = optstat.derive(optstat.read("derived"), {"later": "indirect - other"})
    assert build_metrics(again) == {"setup", "mixed", "indirect", "later"}
