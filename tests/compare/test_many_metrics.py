"""Noisy metrics that are judged together get the results that each gets alone."""

import pytest
from polars.testing import assert_frame_equal

import optstat
from optstat.compare import judged_cells

from noisy_runs import DESIGNS, noisy_runs
from support import declare, report, row


def assert_same(actual, expected):
    assert actual.summary_entry() == expected.summary_entry()
    assert actual.drift == expected.drift
    assert_frame_equal(actual.output_rows().flat(), expected.output_rows().flat(), rel_tol=1e-12, abs_tol=0)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_metric_among_others_gets_what_it_gets_alone(design):
    base, head = noisy_runs(design, 0)
    for together in optstat.diff(base, head).internal.diffs:
        if together.summary.compared:
            (alone,) = optstat.diff(base, head, metrics=[together.metric.name]).internal.diffs
            assert_same(together, alone)


def test_the_size_of_the_batches_changes_nothing(monkeypatch):
    base, head = noisy_runs("paired", 1)
    whole = optstat.diff(base, head)
    monkeypatch.setattr(judged_cells, "LARGE", 250)  # This holds the samples of two metrics.
    divided = optstat.diff(base, head)
    assert divided.warnings == whole.warnings
    for actual, expected in zip(divided.internal.diffs, whole.internal.diffs, strict=True):
        assert_same(actual, expected)


def test_the_tests_of_other_metrics_do_not_count_against_a_discovery():
    others = [f"other{number}" for number in range(30)]

    def run(name, shift):
        samples = (
            row("a", "benchmark", sample=sample, moved=value + shift, **dict.fromkeys(others, value))
            for sample, value in enumerate([96.0, 98.0, 100.0, 102.0, 104.0])
        )
        declarations = (declare(metric, noisy=True, better="lower") for metric in ("moved", *others))
        return optstat.read(report(name, *declarations, *samples))

    moved = optstat.diff(run("base", 0), run("head", 6)).rows.filter(metric="moved").row(0, named=True)
    assert 0.05 / len(others) < moved["p_value"] < 0.05
    assert moved["verdict"] == "regressed"
