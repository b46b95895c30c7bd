import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import optstat

from support import Diff, cli, declare, has, report, row

SIZE = declare("size", unit="bytes", better="lower")


def diff_of(base, head, *flags, declared=(SIZE,)):
    return Diff(report("base.jsonl", *declared, *base), report("head.jsonl", *declared, *head), *flags)


def sizes(**values):
    return [row(name, size=value) for name, value in values.items()]


def in_module(module, name, **values):
    return row(name, key={"module": module}, **values)


def module(name, status):
    return {"table": "module", "key": {"module": name}, "values": {"status": status, "text": 1}}


def test_totals_reconcile_and_a_vanished_function_is_no_gain():
    diff = diff_of(sizes(same=10, up=17, down=100, mix=21), sizes(same=10, up=43, down=90, new=5))
    has(
        diff.summary("size"), compared=3, improved=1, regressed=1, unchanged=1, base_total=127, head_total=143
    )
    has(diff.summary("size"), only_base=1, only_base_total=21, only_head=1, only_head_total=5, net_change=0)
    has(
        diff.summary("size"),
        geomean=approx((43 / 17 * 0.9) ** (1 / 3)),
        geomean_changed=approx(math.sqrt(43 / 17 * 0.9)),
    )
    assert diff.verdicts("size") == {
        "up": "regressed",
        "down": "improved",
        "mix": "only_base",
        "new": "only_head",
    }
    has(diff.rows("size")[2], key={"name": "mix"}, dims={}, base=21, head=None, ratio=None)


@pytest.mark.parametrize(
    ("better", "verdict"), [("lower", "regressed"), ("higher", "improved"), (None, "changed")]
)
def test_the_declared_direction_gives_the_verdict(better, verdict):
    diff = diff_of(sizes(f=1), sizes(f=2), declared=[declare("size", better=better)])
    assert diff.verdicts("size") == {"f": verdict}


@pytest.mark.parametrize(
    ("aggregate", "total"),
    [("sum", 10), ("mean", 5), ("min", 2), ("max", 8), ("geomean", approx(4)), (None, None)],
)
def test_the_declared_aggregation_gives_the_total(aggregate, total):
    diff = diff_of(sizes(f=2, g=8), sizes(f=2, g=8), declared=[declare("size", aggregate=aggregate)])
    has(diff.summary("size"), base_total=total, head_total=total)


def test_zero_and_negative_values_stay_out_of_the_geomean_unless_there_is_a_floor():
    base, head = sizes(a=0, b=1, c=-5, d=2), sizes(a=4, b=0, c=5, d=4)
    has(diff_of(base, head).summary("size"), geomean=approx(2), geomean_excluded=3, regressed=3, improved=1)
    floored = diff_of(base, head, declared=[declare("size", floor=1)])
    has(floored.summary("size"), geomean=approx((4 * 1 * 5 * 2) ** 0.25), geomean_excluded=0)


def test_in_diffs_means_other_code_where_that_is_known():
    base = [
        row("a", size=10, code_hash="1"),
        row("b", size=10, code_hash="2"),
        row("c", size=10, code_hash="3"),
    ]
    head = [
        row("a", size=40, code_hash="4"),
        row("b", size=10, code_hash="5"),
        row("c", size=10, code_hash="3"),
    ]
    has(diff_of(base, head).summary("size"), geomean_changed=approx(2), same_value_other_code=1)
    other_scheme = diff_of(base, [{"meta": {"hash_scheme": "new"}}, *head])
    has(other_scheme.summary("size"), geomean_changed=approx(4), same_value_other_code=None)


def test_a_name_matches_where_it_is_unique_and_the_module_breaks_ties():
    base = [
        in_module("a.c", "moved", size=1),
        in_module("a.c", "step", size=10),
        in_module("src/b.c", "step", size=20),
    ]
    head = [
        in_module("x/b.c.o", "step", size=21),
        in_module("a.o", "step", size=9),
        in_module("z.o", "moved", size=1),
    ]
    diff = diff_of(base, [*head, in_module("c.o", "step", size=5)])
    assert diff.verdicts("size") == {
        "a.o step": "improved",
        "x/b.c.o step": "regressed",
        "c.o step": "only_head",
    }


def test_functions_of_a_failed_module_are_in_no_total():
    base = [
        module("a.c", "ok"),
        module("b.c", "ok"),
        in_module("a.c", "f", size=100),
        in_module("b.c", "g", size=7),
    ]
    head = [
        module("a.c", "failed"),
        module("b.c", "ok"),
        in_module("b.c", "g", size=8),
        in_module("b.c", "f", size=1),
    ]
    diff = diff_of(base, head, "--table", "function")
    has(
        diff.summary("size"), compared=1, base_total=7, only_base=0, not_compared=1, only_head=1, net_change=2
    )
    assert diff_of(base, head).verdicts("text") == {"a.c": "new_failure"}
    assert diff_of(head, base).verdicts("text") == {"a.c": "fixed"}
    assert diff_of(base, head, "--by", "module").verdicts("size") == {"b.c": "regressed"}


def test_a_value_that_one_side_lacks_is_not_zero():
    diff = diff_of([row("f", size=5, n=1), row("g", size=2)], [row("f", n=1, extra=3), row("g", size=2)])
    has(diff.summary("size"), compared=1, not_compared=1, only_base=0, base_total=2)
    has(diff.summary("extra"), compared=0, not_compared=1, head_total=0)
    assert "only head.jsonl has extra" in diff.warnings


def test_units_are_converted_where_that_is_exact_and_otherwise_not_compared():
    base = report(
        "a.jsonl", declare("t", unit="ms"), declare("w", unit="cycles"), row("f", t=1.1, w=5), row("g", t=2)
    )
    head = report(
        "b.jsonl",
        declare("t", unit="ns"),
        declare("w", unit="ns"),
        row("f", t=1_100_000, w=9),
        row("g", t=4e6),
    )
    diff = Diff(base, head)
    has(diff.summary("t"), unit="ns", unchanged=1, changed=1, base_total=3_100_000)
    has(diff.summary("w"), compared=0, changed=0)
    assert "w has unit cycles in a.jsonl and ns in b.jsonl: not compared" in diff.warnings


def test_dimensions_are_compared_index_by_index():
    diff = diff_of([row("f", size=[4, 16, 1])], [row("f", size=[4, 8])])
    assert [(entry["dims"], entry["verdict"]) for entry in diff.rows("size")] == [
        ({"index": 1}, "improved"),
        ({"index": 2}, "only_base"),
    ]


def test_by_folds_each_side_with_what_was_removed_and_added():
    base = [
        in_module("a.c", "f", size=17, tier="O2"),
        in_module("a.c", "mix", size=21, tier="O1"),
        in_module("b.c", "f", size=4, tier="O2"),
    ]
    head = [in_module("a.c", "f", size=43, tier="O2"), in_module("b.c", "f", size=3, tier="O2")]
    by_module = diff_of(base, head, "--by", "module").rows("size")
    assert [(entry["key"], entry["base"], entry["head"]) for entry in by_module] == [
        ({"module": "a.c"}, 38, 43),
        ({"module": "b.c"}, 4, 3),
    ]
    for flags in (["--by", "name,tier"], ["--by", "name", "--by", "tier"]):
        has(diff_of(base, head, *flags).rows("size")[0], key={"name": "f", "tier": "O2"}, base=21, head=46)
    cli("diff", "base.jsonl", "head.jsonl", "--by", "colour").refuses("colour", "tier")


def test_by_sums_samples_round_by_round():
    lines = [
        row(name, sample=i, t=t, suite="s")
        for name, times in (("a", (1, 9, 2)), ("b", (9, 1, 2)))
        for i, t in enumerate(times)
    ]
    shown = cli(
        "show", report("r.jsonl", declare("t", noisy=True), *lines), "--by", "suite", "--format", "jsonl"
    ).lines
    has(shown[0], suite="s", t=10, t_p10=4, t_samples=3)


def test_selection_flags():
    base, head = (
        [*sizes(aa=1, ab=1, b=1), row("k", "other", size=1)],
        [*sizes(aa=2, ab=9, b=5), row("k", "other", size=2)],
    )
    has(
        diff_of(base, head, "--metric", "function.size", "--match", "^a").summary("size"),
        compared=2,
        head_total=11,
    )
    assert diff_of(base, head, "--table", "function", "--top", "1").verdicts("size") == {"ab": "regressed"}
    assert diff_of(base, head, "--top", "0").comparison["rows"] == []
    assert diff_of(base, head, "--table", "other", "--declare", "size=higher").verdicts("size") == {
        "k": "improved"
    }
    for flags in (
        ["--metric", "sise"],
        ["--table", "nope"],
        ["--match", "("],
        ["--declare", "size=big"],
        ["--declare", "x=lower"],
    ):
        cli("diff", "base.jsonl", "head.jsonl", *flags).refuses()


def test_two_sides_with_no_key_in_common_are_an_error():
    cli("diff", report("a.jsonl", *sizes(f=1)), report("b.jsonl", *sizes(g=1))).refuses(
        "no key in common", "function f"
    )
    cli("diff", "a.jsonl", report("c.jsonl", row("f", "other", size=1))).refuses("no key in common")
    cli("diff", "a.jsonl").refuses("only one system")


def test_the_library_gives_frames():
    base, head = (optstat.read(report(f"{n}.jsonl", SIZE, *sizes(f=n, g=1))) for n in (2, 3))
    result = optstat.diff(base, head)
    assert result.summary.select("metric", "regressed", "base_total").rows() == [("size", 1, 3)]
    assert result.rows.select("table", "name", "base", "head", "verdict").rows() == [
        ("function", "f", 2, 3, "regressed")
    ]


names = st.text(st.characters(codec="utf-8"), max_size=4)
numbers = st.one_of(st.integers(-(2**70), 2**70), st.integers(0, 3), st.floats(-1e12, 1e12), st.none())
values = st.fixed_dictionaries(
    {},
    optional={
        "size": numbers,
        "time": numbers,
        "trips": st.lists(numbers, max_size=3),
        "code_hash": st.sampled_from("xy"),
        "status": st.sampled_from(["ok", "ok", "failed", "skipped"]),
    },
)
keys = st.tuples(
    st.sampled_from(["function", "module", "other"]), st.sampled_from(["a.c", "a.o", "x/a.c", "b.c"]), names
)


@given(st.dictionaries(keys, values, min_size=1, max_size=8))
def test_any_input_diffed_with_itself_shows_no_change(rows):
    lines = [row(name, table, key={"module": unit}, **cells) for (table, unit, name), cells in rows.items()]
    path = report("r.jsonl", SIZE, declare("time", noisy=True, better="lower"), *lines)
    assert cli("show", path, "-o", "stored").status == 0
    for flags in ([], ["--by", "module"]):
        for entry in Diff(path, "stored", *flags).comparison["summary"]:
            has(
                entry,
                improved=0,
                regressed=0,
                changed=0,
                only_base=0,
                only_head=0,
                base_total=entry["head_total"],
            )
            assert entry["geomean"] in (None, 1)
            assert not entry["same_value_other_code"]
    for output in ("text", "csv", "jsonl"):
        assert cli("diff", path, path, "--format", output).status == 0


side = st.dictionaries(
    st.tuples(st.sampled_from(["a.c", "b.c", "c.c"]), st.sampled_from("fgh")), st.integers(0, 99)
)


@given(side, side)
def test_the_net_change_is_the_difference_of_the_sums(base, head):
    sides = (
        [in_module(*key, size=size) for key, size in {**s, ("z.c", "z"): 1}.items()] for s in (base, head)
    )
    summary = diff_of(*sides).summary("size")
    assert summary["net_change"] == sum(head.values()) - sum(base.values())
    assert (summary["compared"] + summary["only_base"], summary["compared"] + summary["only_head"]) == (
        len(base) + 1,
        len(head) + 1,
    )
