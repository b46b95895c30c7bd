import json
from dataclasses import asdict
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

import optstat
from optstat import OpHistogram

from support import cli, data_file, report, write

histograms = st.builds(
    OpHistogram, *[st.sampled_from([0, 1, 7, 2**31, 2**32 - 1]) | st.integers(0, 2**32 - 1)] * 7
)


def expected():
    return json.loads(data_file("vyre/expected.json").read_text())


def assert_matches(histogram, entry):
    assert asdict(histogram) == entry["histogram"]
    assert (histogram.dominant and list(histogram.dominant)) == entry["dominant"]
    for name in ("total", "is_empty", "is_memory_bound", "is_arithmetic_bound"):
        assert entry[name] is None or getattr(histogram, name) == entry[name]
    assert entry["format_short"] in (None, histogram.format_short())


def descriptor(*kinds, depth=0, id="k"):
    body = json.dumps({"ops": [{"kind": kind, "operands": []} for kind in kinds], "child_bodies": []})
    return (
        f'{{"id": "{id}", "body": '
        + '{"ops": [{"kind": "Return"}], "child_bodies": [' * depth
        + body
        + "]}" * depth
        + "}"
    )


def test_every_descriptor_has_vyres_own_histogram():
    for file, entry in expected()["descriptors"].items():
        (line,) = cli("ops", data_file(f"vyre/{file}"), "--format", "jsonl").lines
        assert line == {
            "module": file,
            "name": entry["id"],
            **entry["histogram"],
            "total": entry["total"],
            "dominant": entry["dominant"][0],
            "memory_bound": entry["is_memory_bound"],
            "arithmetic_bound": entry["is_arithmetic_bound"],
        }
        assert_matches(OpHistogram(**entry["histogram"]), entry)


def test_merging_gives_what_vyre_gives():
    rows = optstat.ops(optstat.read(data_file("vyre"))).select(list(asdict(OpHistogram()))).to_dicts()
    assert_matches(reduce(OpHistogram.merge, (OpHistogram(**row) for row in rows)), expected()["merged"])
    assert expected()["merged"]["format_short"] in cli("ops", data_file("vyre")).out
    for case in expected()["merge_cases"]:
        assert_matches(
            reduce(OpHistogram.merge, (OpHistogram(**part) for part in case["inputs"]), OpHistogram()), case
        )


@given(histograms, histograms, histograms)
def test_merge_is_associative_with_zero_as_its_identity(a, b, c):
    assert a.merge(b).merge(c) == a.merge(b.merge(c))
    assert a.merge(OpHistogram()) == OpHistogram().merge(a) == a


@given(st.lists(st.builds(OpHistogram, *[st.integers(0, 2)] * 7), min_size=1, max_size=8))
def test_the_columns_of_ops_agree_with_the_type(cases):
    rows = (
        {
            "table": "function",
            "key": {"name": str(n)},
            "values": {f"ops_{k}": v for k, v in asdict(h).items()},
        }
        for n, h in enumerate(cases)
    )
    found = optstat.ops(optstat.read(report("r", *rows))).select(
        "total", "dominant", "memory_bound", "arithmetic_bound"
    )
    assert found.rows() == [
        (h.total, h.dominant and h.dominant[0], h.is_memory_bound, h.is_arithmetic_bound) for h in cases
    ]


def test_bodies_count_at_any_depth_up_to_the_limit():
    write("deep.json", descriptor({"Fma": None}, depth=2000, id=""))
    assert optstat.ops(optstat.read("deep.json")).select("name", "arithmetic", "control_flow").row(0) == (
        "deep",
        1,
        2000,
    )
    for depth in (2001, 500_000):
        cli("ops", write("deeper.json", descriptor(depth=depth))).refuses("more than 2,000 deep")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            descriptor("Copy", "LoadGlobalX", depth=1),
            "body.child_bodies[0].ops[1]: unknown op kind 'LoadGlobalX'",
        ),
        (descriptor("Cop."), "unknown op kind"),
        (descriptor({"Copy": 1, "Fma": 2}), "one key"),
        ('{"id": "k", "body": {"ops": []}}', '"child_bodies"'),
        (descriptor("Copy")[:-3], "line 1: not valid JSON"),
    ],
    ids=range(5),
)
def test_a_bad_descriptor_is_named_by_its_place(text, cause):
    cli("ops", write("d.json", text)).refuses("d.json", cause)
