import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import optstat
from optstat import Info, Metric, Registry, Run, Table
from optstat.model.query.summaries import summary_struct
from optstat.model.table import Shape

from support import Diff, cli, has, report, row, write

HUGE = 2**64 - 1


def run_of_every_shape():
    registry = Registry(
        [
            Metric("size", unit="bytes", better="lower", floor=1),
            Metric("time", type="float", unit="ns", noisy=True, aggregate="geomean"),
            Metric("brief", unit="ns", noisy=True, aggregate=None),
            Metric("waves", dims={"die": 2}),
            Info("status"),
        ]
    )
    huge = pl.Series([HUGE, None], dtype=pl.Int128)
    brief = summary_struct(count=pl.lit(7), median=pl.lit(huge.head(1)), p10=pl.lit(5))
    table = Table(
        "a/table",
        ("name",),
        pl.DataFrame({"name": ["f", "g"], "size": huge, "status": ["ok", "failed"]}),
        {
            Shape("sample"): pl.DataFrame({"name": "f", "sample": [0, 1], "time": [1.5, 2.5]}),
            Shape("summary"): pl.DataFrame({"name": ["f"]}).with_columns(brief=brief),
            Shape("sample", ("die",)): pl.DataFrame(
                {"name": "f", "die": [0, 1], "sample": 0, "waves": [3, 4]}
            ),
        },
    )
    return Run(
        {"system": "all", "warnings": ["careful"]},
        registry,
        {table.name: table},
        native=pl.DataFrame({"line": [1]}),
    )


def test_every_shape_survives_the_store():
    run = run_of_every_shape()
    run.save("stored")
    loaded = optstat.read("stored")
    assert (loaded.name, loaded.warnings, dict(loaded.registry)) == ("all", ["careful"], dict(run.registry))
    assert_frame_equal(loaded.native, run.native)
    for shape, frame in run.tables["a/table"].frames.items():
        assert_frame_equal(loaded.tables["a/table"].frames[shape], frame)
    first = cli("show", "stored", "--format", "jsonl").lines[0]
    has(first, size=HUGE, time=2.0, brief=HUGE, brief_p10=5, brief_p90=None, brief_samples=7)
    assert not any("brief" in line for line in cli("show", "stored", "--format", "jsonl", "--samples").lines)


def test_wide_integers_are_plain_decimals_on_disk_and_sums_do_not_wrap():
    cli("show", report("a.jsonl", row("f", big=HUGE, n=2**63 - 1), row("g", big=1, n=2**63 - 1)), "-o", "a")
    assert pl.read_parquet_schema("a/function.parquet") == {
        "name": pl.String,
        "big": pl.Decimal(38, 0),
        "n": pl.Int64,
    }
    diff = Diff("a", report("b.jsonl", row("f", big=HUGE - 1, n=2**63 - 1), row("g", big=1, n=2**63 - 2)))
    has(diff.summary("n"), base_total=2**64 - 2, head_total=2**64 - 3, changed=1)
    has(diff.rows("big")[0], base=HUGE, head=HUGE - 1)


def test_a_column_must_fit_its_declaration():
    table = Table("t", ("name",), pl.DataFrame({"name": ["f"], "size": ["big"]}))
    with pytest.raises(optstat.OptstatError, match="not declared"):
        Run({}, Registry(), {"t": table})
    with pytest.raises(optstat.OptstatError, match="does not fit"):
        Run({}, Registry([Metric("size")]), {"t": table})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format_version=99), "version 99"),
        (lambda manifest: manifest.pop("registry"), "damaged"),
        (lambda manifest: manifest["tables"][0]["frames"][0].update(file="../other.parquet"), "outside"),
        (lambda _: Path("run/function.parquet").write_bytes(b"PAR1"), "function.parquet"),
        (lambda _: Path("run/function.parquet").unlink(), "missing"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(change, cause):
    optstat.read(report("a.jsonl", row("f", n=1))).save("run")
    manifest = json.loads(Path("run/manifest.json").read_text())
    change(manifest)
    write("run/manifest.json", json.dumps(manifest))
    cli("show", "run").refuses("run", cause)


def test_a_command_refreshes_only_its_own_output_without_force():
    for value in (1, 2):
        assert cli("show", report("a.jsonl", row("f", n=value)), "-o", "run").status == 0
    cli("show", report("b.jsonl", row("f", n=3)), "-o", "run").refuses("--force")
    assert optstat.read("run").table("function")["n"].item() == 2
    assert cli("show", "b.jsonl", "-o", "run", "--force").status == 0
    assert optstat.read("run").table("function")["n"].item() == 3
    assert sorted(path.name for path in Path().iterdir()) == ["a.jsonl", "b.jsonl", "run"]


def test_force_never_deletes_what_is_not_a_run():
    write("mine/notes.txt", "precious")
    cli("show", report("a.jsonl", row("f", n=1)), "-o", "mine").refuses("not a Run")
    assert "is now in" in cli("show", "a.jsonl", "-o", "mine", "--force").err
    assert [path.read_text() for path in Path().glob("mine.replaced-*/notes.txt")] == ["precious"]
    cli("show", "a.jsonl", "-o", ".", "--force").refuses("working directory")


def test_a_failed_save_leaves_nothing(monkeypatch, tmp_path):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", full_disk)
    with pytest.raises(optstat.OptstatError, match="No space"):
        run_of_every_shape().save("new/run")
    assert list(tmp_path.iterdir()) == []


def test_a_large_run_is_held_compactly_and_gives_the_same_answers(monkeypatch):
    for side, values in (
        ("a", (2**30 - 1, -(2**30), 2**40, None)),
        ("b", (-(2**30), 2**30 - 1, 2**40 + 1, 4)),
    ):
        rows = pl.DataFrame(
            {
                "module": ["m", "m", None, "n"],
                "name": list("wxyz"),
                "wide": values,
                "narrow": [*values[:2], 7, None],
            }
        )
        registry = optstat.Registry(
            [optstat.Metric(name, unit="s", better="lower") for name in ("wide", "narrow")]
        )
        optstat.Run(
            {"system": side}, registry, {"function": optstat.Table("function", ("module", "name"), rows)}
        ).save(side)
    commands = [
        ("show", "a"),
        ("diff", "a", "b", "-e", "x=narrow*narrow", "--max-each=narrow=1%"),
        ("diff", "a", "b", "--by=module"),
        ("diff", "a", "b", "vs", "b", "a"),
        ("history", "a", "b"),
        ("explain", "a", "b", "w"),
    ]

    def answers():
        return [cli(*command, f"--format={format}") for command in commands for format in ("text", "json")]

    usual = answers()
    (
        monkeypatch.setattr("optstat.model.store.parquet.LARGE", 1),
        monkeypatch.setattr("optstat.compare.match.row_identity.LARGE", 1),
    )
    monkeypatch.setattr("optstat.compare.metric_diff._MOST_KEPT", 1)
    assert optstat.read("a").tables["function"].rows.schema["narrow"] == pl.Int32
    assert answers() == usual and {result.status for result in usual} == {0, 1}
