import itertools
import json
import math
import operator
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

import optstat
from optstat.formulas.parsing import parse
from optstat.formulas.tree import FormulaError, Source

from support import cli, data_file, declare, report, row, shared, write

REFERENCE = json.loads(data_file("formulas/cases.json").read_text())
CASES = REFERENCE["cases"]


def lines_of(inputs):
    return [
        row("k", "counter", dims=dict(zip(dict(entry["dims"]), index, strict=True)), **{name: value})
        for name, entry in inputs.items()
        if entry["values"]
        for index, value in zip(
            itertools.product(*(range(size) for _, size in entry["dims"])), entry["values"], strict=True
        )
    ]


def test_there_are_92_cases():
    assert len(CASES) == 92


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_reference_case(case):
    report("in.jsonl", row("k", "counter", unused=0), *lines_of(case["inputs"]))
    entries = {name: {"block": entry["block"]} for name, entry in case["inputs"].items() if "(" not in name}
    entries |= {name: {"expression": text} for name, text in {"one_": "1", **case["definitions"]}.items()}
    write(
        "defs.yaml",
        yaml.safe_dump({name: {"architectures": {"gfx942": entry}} for name, entry in entries.items()}),
    )
    flags = [f"--const={name}={value}" for name, value in case["constants"].items()]
    result = cli(
        "derive",
        "in.jsonl",
        "--dialect=amd",
        "--defs=defs.yaml",
        f"-eOUT={case['expression']}",
        *flags,
        "--format=jsonl",
    )
    if "error" in case["expect"]:
        assert (result.status, result.out) == (2, "")
        assert re.fullmatch(r"error: .*\n.*\n +\^+\n", result.err)
        with pytest.raises(FormulaError) as error:
            optstat.derive(
                optstat.read("in.jsonl"), {"OUT": case["expression"]}, defs="defs.yaml", dialect="amd"
            )
        assert error.value.kind == case["expect"]["error"]
        return
    dims = dict(case["expect"]["dims"])
    cells = sorted(
        (line for line in result.lines if "OUT" in line), key=lambda line: [line[name] for name in dims]
    )
    assert [cell["OUT"] for cell in cells] == pytest.approx(case["expect"]["values"], rel=1e-12)
    assert {name: len({cell[name] for cell in cells}) for name in cells[0] if name.startswith("DIM")} == dims
    assert ("rocprofv3" in result.err) == (case["upstream"] != "same")


def test_the_trees_of_2024_match_to_the_byte():
    dumps = [d for d in REFERENCE["ast_dumps"] if d["dump_2024"]]
    assert len(dumps) == 8
    for dump in dumps:
        assert cli("derive", "-e", dump["expression"], "--ast").out == dump["dump_2024"] + "\n"


@pytest.mark.parametrize(
    ("file", "count"), [("counter_defs_2024.yaml", 259), ("counter_defs_2025.yaml", 314)]
)
def test_every_shipped_expression_parses(file, count):
    from optstat.formulas.definitions import load_definitions

    formulas = [d for d in load_definitions(shared(f"counters/data/defs/{file}"), "amd") if d.source]
    assert len({formula.source.text for formula in formulas}) == count
    assert not [formula.name for formula in formulas if isinstance(formula.tree, FormulaError)]


_TOKENS = [
    "reduce",
    "select",
    "accumulate",
    *"+-*/()[]=,:|`\n. ",
    "A",
    "sum",
    "1",
    "0:3",
    "1e999",
    "DIMENSION_XCC",
    "//",
    "9" * 5000,
    "٣",
]


@settings(max_examples=400)
@given(st.text() | st.lists(st.sampled_from(_TOKENS)).map("".join), st.sampled_from(["amd", "optstat"]))
@example("select(A,[DIMENSION_XCC=[" + "9" * 5000 + "]])", "amd")
@example("select(A,[DIMENSION_XCC=1.5])", "amd")
def test_no_text_crashes_the_parser(text, dialect):
    try:
        start, end = parse(Source(text, "f", dialect)).span
        assert 0 <= start < end <= len(text)
    except FormulaError as error:
        assert "^" in str(error).split("\n")[-1]


# A value of the naive evaluator maps a sorted tuple of (dimension, index) pairs to a number, or to None.
SIZES = {"DIMENSION_XCC": 2, "DIMENSION_WGP": 3, "DIMENSION_INSTANCE": 2}
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
REDUCTIONS = {"sum": math.fsum, "min": min, "max": max, "avr": lambda values: math.fsum(values) / len(values)}
dimensions = st.lists(st.sampled_from(list(SIZES)), unique=True)
trees = st.recursive(
    st.sampled_from(["A", "B", "C", "A", "B", 0, 3]),
    lambda inner: (
        st.tuples(st.sampled_from(list(OPERATORS)), inner, inner)
        | st.tuples(st.sampled_from(list(REDUCTIONS)), inner, dimensions)
        | st.tuples(
            st.just("select"),
            inner,
            st.tuples(st.sampled_from(list(SIZES)), st.sets(st.integers(0, 1), min_size=1)),
        )
    ),
    max_leaves=6,
)


def text_of(tree):
    if not isinstance(tree, tuple):
        return str(tree)
    kind, first, second = tree
    if kind in OPERATORS:
        return f"({text_of(first)}{kind}{text_of(second)})"
    if kind == "select":
        return f"select({text_of(first)},[{second[0]}=[{','.join(map(str, second[1]))}]])"
    return f"reduce({text_of(first)},{kind}" + f",[{','.join(second)}]" * bool(second) + ")"


def naive(tree, inputs, for_zero):
    if not isinstance(tree, tuple):
        return inputs.get(tree, {(): tree})
    kind, left, second = tree[0], naive(tree[1], inputs, for_zero), tree[2]
    if kind in OPERATORS:
        right = naive(second, inputs, for_zero)
        if () not in left and () not in right and left.keys() != right.keys():
            raise LookupError
        pairs = {
            cell: (left.get(cell, left.get(())), right.get(cell, right.get(())))
            for cell in (right if () in left else left)
        }
        return {
            cell: None if None in (a, b) else for_zero if (kind, b) == ("/", 0) else OPERATORS[kind](a, b)
            for cell, (a, b) in pairs.items()
        }
    if kind == "select":
        name, indexes = second
        if not indexes <= {dict(cell).get(name, 0) for cell in left}:
            raise LookupError
        kept = {cell: value for cell, value in left.items() if dict(cell).get(name, 0) in indexes}
        return {
            tuple(p for p in cell if p[0] != name or len(indexes) > 1): value for cell, value in kept.items()
        }
    groups = {}
    for cell, value in left.items():
        groups.setdefault(tuple(p for p in cell if second and p[0] not in second), []).append(value)
    return {cell: None if None in values else REDUCTIONS[kind](values) for cell, values in groups.items()}


@settings(max_examples=150)
@given(trees, st.lists(dimensions, min_size=2, max_size=2), st.sampled_from(["amd", "optstat"]))
def test_random_trees_agree_with_a_naive_evaluator(tree, shapes, dialect):
    numbers = (number * number % 7 - 2 for number in itertools.count())
    cases = {
        (kernel, sample): {
            name: {
                cell: next(numbers)
                for cell in itertools.product(*([(d, i) for i in range(SIZES[d])] for d in sorted(dims)))
            }
            for name, dims in zip("ABC", [shapes[0], *shapes], strict=True)
        }
        for kernel, sample in [("f", 0), ("f", 4), ("g", 4)]
    }
    lines = [
        row(kernel, "counter", sample=sample, dims=dict(cell), **{name: value})
        for (kernel, sample), inputs in cases.items()
        for name, cells in inputs.items()
        for cell, value in cells.items()
    ]
    run, formula = optstat.read(report("in.jsonl", *lines)), {"R": f"{text_of(tree)}+0*reduce(A,sum)"}
    try:
        results = {
            case: naive(tree, inputs, 0 if dialect == "amd" else None) for case, inputs in cases.items()
        }
    except LookupError:
        with pytest.raises(optstat.OptstatError, match=r"mismatch|out of range"):
            optstat.derive(run, formula, dialect=dialect)
        return
    found = {
        (
            line["name"],
            line["sample"],
            *((d, line[d]) for d in sorted(SIZES) if line.get(d) is not None),
        ): line["R"]
        for line in optstat.derive(run, formula, dialect=dialect)
        .table("counter", samples=True)
        .drop_nulls("R")
        .to_dicts()
    }
    assert found == pytest.approx(
        {(*case, *cell): v for case, cells in results.items() for cell, v in cells.items() if v is not None}
    )


def values(*arguments, name="r"):
    return [
        line[name] for line in cli("derive", "in.jsonl", *arguments, "--format=jsonl").lines if name in line
    ]


def test_the_default_dialect_has_a_minus_backquotes_and_lists_of_any_length():
    report(
        "in.jsonl", row("f", trips=[4, 16, 1], **{"size..text": 10}), row("g", trips=[3], **{"size..text": 7})
    )
    assert values("-e", "r=2*-`size..text`") == [-20, -14]
    assert values("-e", "r=reduce(trips,avr,[index])") == [7, 3]
    assert values("-e", "r=select(trips,[index=[1]])") == [16, None]
    assert values("-e", "r=later+1", "-e", "later=reduce(trips*trips,max)") == [257, 10]
    assert "backquotes" in cli("derive", "in.jsonl", "-e", "r=size..text").err
    assert "no backquoted" in cli("derive", "in.jsonl", "-e", "r=`trips`", "--dialect=amd").err


def test_a_zero_divisor_is_counted_in_both_dialects_and_is_not_summed_over():
    report("in.jsonl", row("f", a=1, b=0, v=[1, 0]), row("g", a=0, b=0), row("h", a=6, b=4), row("i", b=0))
    for dialect, expected in (("optstat", [None, None, 1.5, None]), ("amd", [0, 0, 1.5, None])):
        assert values("-e", "r=a/b", "--dialect", dialect) == expected
        assert (
            "r: 2 values met a zero divisor"
            in cli("derive", "in.jsonl", "-e", "r=a/b", "--dialect", dialect).err
        )
    assert values("-e", "r=reduce(1/v,sum)")[0] is None


def test_whole_numbers_stay_exact_and_an_overflow_is_null():
    report("in.jsonl", row("f", start=2**62 + 1, end=2**62 + 4, big=1e200))
    assert values("-e", "r=end-start") == [3]
    assert values("-e", "r=end*4+start") == [5 * 2**62 + 17]
    assert values("-e", "r=end*end*end") == [pytest.approx(2.0**186)]
    assert values("-e", "r=big*big") == [None]


def test_samples_are_combined_one_by_one_before_they_are_summarised():
    pairs = [(1, 1), (2, 10), (30, 3)]
    report(
        "in.jsonl",
        declare("a", noisy=True),
        row("f", size=2),
        *(row("f", sample=n, a=a, b=b) for n, (a, b) in enumerate(pairs)),
    )
    (line,) = cli("derive", "in.jsonl", "-e", "r=size*a/b", "--format=jsonl").lines
    assert (line["r"], line["r_p10"], line["r_p90"], line["r_samples"]) == (2, 0.4, 20, 3)


def test_errors_point_at_the_place_and_name_what_is_near():
    report("in.jsonl", row("f", code_bytes=1, tier="O2"))
    assert cli("derive", "in.jsonl", "-e", "r=2*code_byte+1").err == (
        "error: formula r: unknown name 'code_byte'; did you mean 'code_bytes'?\n  2*code_byte+1\n    ^^^^^^^^^\n"
    )
    assert (
        "a cycle: a -> b -> c -> a" in cli("derive", "in.jsonl", "-ea=b+1", "-eb=c", "-ec=code_bytes*a").err
    )
    assert "is text" in cli("derive", "in.jsonl", "-er=tier+1").err
    assert "\x1b" not in cli("derive", "in.jsonl", "-er=`\x1b[2J`").err
    cli("derive", "in.jsonl", "-ecode_bytes=2").refuses("already has a column 'code_bytes'")
    cli("derive", "in.jsonl", "-er=k", "--const=k=many").refuses("--const k=many")


def test_long_formulas_work_up_to_the_limits():
    report("in.jsonl", row("f", x=1))
    assert values("-e", "r=" + "+".join(["x"] * 1500)) == [1500]
    assert values("-e", "r=" + "-" * 1501 + "x") == [-1]
    assert values("-e", "r=" + "(" * 100 + "x" + ")" * 100) == [1]
    assert "at most 100" in cli("derive", "in.jsonl", "-e", "r=" + "(" * 101 + "x" + ")" * 101).err
    assert "20,000 characters" in cli("derive", "in.jsonl", "-e", "r=" + "x+" * 10**6 + "x").err


def test_a_chain_that_doubles_is_computed_and_printed_once():
    report("in.jsonl", row("f", x=1))
    write("defs.yaml", "d0: x\n" + "".join(f"d{n + 1}: d{n}+d{n}\n" for n in range(1000)))
    assert values("--defs=defs.yaml", "-e", "r=d1000") == [2.0**1000]
    assert (
        len(cli("derive", "in.jsonl", "--defs=defs.yaml", "--tree=d50", "--format=jsonl").lines) == 3 * 50 + 2
    )


def test_a_users_definitions_declare_their_metrics_and_one_bad_formula_stops_no_other():
    report("a.jsonl", row("f", x=4, y=2))
    report("b.jsonl", row("f", x=3, y=2))
    write(
        "defs.yaml",
        "bad: x +\nrate:\n  expression: x/y\n  unit: op/s\n  better: Higher\nrate: 0\nlost: x*z\n",
    )
    result = cli("diff", "a.jsonl", "b.jsonl", "--defs=defs.yaml", "--format=json")
    comparison = result.json["comparisons"][0]
    assert [comparison["summary"][0][field] for field in ("metric", "unit", "regressed", "base_total")] == [
        "rate",
        "op/s",
        1,
        None,
    ]
    assert "defs.yaml:1: bad: syntax error" in result.err and "first counts: rate" in result.err
    assert "unknown name 'z'" in comparison["absent"]["head"]["lost"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: !!python/object/apply:os.system [touch ran]", "defs.yaml:1: the tag"),
        ("a: " + "[" * 10**6, "nest"),
        ("a: " + "[" * 40 + "]" * 40, "nested more than 32"),
        ("a: 1\nb: `x`+1", "defs.yaml:2: not valid YAML"),
        ("a:\n  expresion: x", "defs.yaml:2: a: no field 'expresion'"),
        ("a:\n  expression: x\n  better: more", "better must be one of"),
        ("- 1", "expected names with values"),
        ("# nothing", "defines nothing"),
        ("#include <x>\n<gfx9>\n", "legacy XML"),
        ("a:\n  architectures:\n    gfx90a/gfx942: {expression: x}", "pass --arch"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_definitions(text, cause):
    report("in.jsonl", row("f", x=1))
    cli("derive", "in.jsonl", "--defs", write("defs.yaml", text)).refuses(cause)
    assert not Path("ran").exists()


def test_a_derived_metric_is_stored_diffed_and_summed_only_if_declared():
    report("a.jsonl", row("f", code_bytes=8, inst_count=2), row("g", code_bytes=9, inst_count=3))
    report("b.jsonl", row("f", code_bytes=8, inst_count=4), row("g", code_bytes=9, inst_count=3))
    density = ("-e", "density=code_bytes/inst_count")
    assert cli("derive", "a.jsonl", *density, "-o", "run").status == 0
    for flags, total, verdict in (((), None, "changed"), (("--declare=density=lower,sum",), 7, "improved")):
        comparison = cli("diff", "run", "b.jsonl", *density, *flags, "--format=json").json["comparisons"][0]
        assert comparison["summary"][0]["base_total"] == total
        assert [comparison["rows"][0][field] for field in ("metric", "ratio", "verdict")] == [
            "density",
            0.5,
            verdict,
        ]


def test_a_stored_formula_is_computed_afresh_or_else_its_text_is_compared():
    report("in.jsonl", row("f", x=2))
    write("old.yaml", "r: x\n"), write("new.yaml", "r: 100*x\n")
    for name in ("old", "new"):
        assert cli("derive", "in.jsonl", f"--defs={name}.yaml", "--declare=r=lower", "-o", name).status == 0
    summary = cli("diff", "old", "in.jsonl", "--defs=new.yaml", "--format=json").json["comparisons"][0][
        "summary"
    ][0]
    assert (summary["metric"], summary["unchanged"]) == ("r", 1)
    assert "r is x in in.jsonl, but 100*x in in.jsonl" in cli("diff", "old", "new").err
    assert cli("derive", "old", "-er=x", "--format=json").json["runs"][0]["registry"][0]["better"] == "lower"


def test_slips_of_the_hand_are_named():
    report("in.jsonl", row("f", count=2))
    assert "did you mean 'count'" in cli("derive", "in.jsonl", "-e", "cuont").err
    assert "expected an operator or the end, not 'b'" in cli("derive", "in.jsonl", "-e", "r=a b").err
    assert (
        "no formula uses the constant cu_num; did you mean 'CU_NUM'"
        in cli("derive", "in.jsonl", "-er=1", "--const=cu_num=1").err
    )
    cli("derive", "in.jsonl", "-er=1", "--tree=r", "-o", "run").refuses("no -o")
