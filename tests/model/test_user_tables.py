"""A user can build a Table with samples from the public names alone."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import optstat
from optstat import Info, Metric, OptstatError, Registry, Run, Shape, Table

from support import Diff

ROWS = pl.DataFrame({"name": ["f"]})


def sampled_run(typical, sample_type=pl.Int64):
    samples = pl.DataFrame(
        {
            "name": "f",
            "sample": pl.Series(range(10)).cast(sample_type),
            "run_ns": [typical + number % 3 for number in range(10)],
        }
    )
    return Run(
        {"system": str(typical), "measurement": "together"},
        Registry([Metric("run_ns", unit="ns", better="lower", noisy=True)]),
        {"benchmark": Table("benchmark", ("name",), ROWS, {Shape("sample"): samples})},
    )


@pytest.mark.parametrize("sample_type", [pl.Int64, pl.Int32, pl.UInt32, pl.UInt8])
def test_a_table_with_samples_is_diffed_saved_and_read_again(sample_type):
    base, head = sampled_run(1000), sampled_run(1500, sample_type)
    assert optstat.diff(base, head).rows["verdict"].to_list() == ["regressed"]
    base.save("base")
    head.save("head")
    stored = optstat.read("head")
    assert_frame_equal(stored.table("benchmark", samples=True), head.table("benchmark", samples=True))
    assert stored.table("benchmark")["run_ns_samples"].item() == 10
    assert Diff("head", "base").verdicts("run_ns") == {"f": "improved"}


@pytest.mark.parametrize("sample_type", [pl.Float64, pl.String])
def test_sample_numbers_must_be_integers(sample_type):
    with pytest.raises(OptstatError, match=f"'sample' of table 'benchmark'.* integers, not {sample_type}"):
        sampled_run(1000, sample_type)


@pytest.mark.parametrize("names", [tuple, list, "".join], ids=["tuple", "list", "text"])
def test_keys_and_dims_may_be_a_tuple_a_list_or_one_name(names):
    samples = pl.DataFrame({"name": "f", "die": [0, 1], "sample": 0, "waves": [3, 4]})
    table = Table("counter", names(["name"]), ROWS, {Shape("sample", names(["die"])): samples})
    assert (table.keys, list(table.shaped)) == (("name",), [Shape("sample", ("die",))])
    Run({}, Registry([Metric("waves", dims={"die": 2})]), {"counter": table}).save("run")
    assert optstat.read("run").table("counter")["waves"].to_list() == [3, 4]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Shape("samples"), "no kind of Shape 'samples'; there are: value, sample, summary"),
        (lambda: Shape("sample", 2), "dims of a Shape must be names of columns, not 2"),
        (lambda: Shape("sample", [2]), "dims of a Shape must be names of columns"),
        (lambda: Table("t", None, ROWS), "keys of table 't' must be names of columns"),
        (lambda: Table("t", ("name",), ROWS, {"sample": ROWS}), "under a Shape"),
        (lambda: Table("t", ("name",), ROWS, {Shape("value"): ROWS}), "belong in its rows"),
    ],
)
def test_a_wrong_shape_or_key_is_refused(build, cause):
    with pytest.raises(OptstatError, match=cause):
        build()


@pytest.mark.parametrize(
    ("column", "shape", "cause"),
    [
        (Metric("x", dims={"die": 2}), Shape("sample"), r"dimensions \['die'\], and its frame has \[\]"),
        (Info("x"), Shape("sample"), "an info field belongs in the table's rows"),
        (Metric("x"), Shape("summary"), "a summary is a struct, not Int64"),
    ],
)
def test_a_misfit_of_frame_and_declaration_is_explained(column, shape, cause):
    frame = pl.DataFrame({"name": ["f"], "x": [1], "sample": [0]}).select("name", *shape.index, "x")
    with pytest.raises(OptstatError, match=cause):
        Run({}, Registry([column]), {"t": Table("t", ("name",), ROWS, {shape: frame})})
