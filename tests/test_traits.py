"""How a table or a metric behaves follows from its traits in the catalog, and never from its name."""

import ast
import re

import pytest

from optstat.model.catalog import STANDARD, TABLES
from optstat.model.columns import Metric

from support import ROOT, cli, declare, report

FORMATS = ("text", "markdown", "json", "html")
ORIGINALS = dict(TABLES)
# An alias is as long as its original and sorts as it does, so that grids keep their widths and their order.
ALIASES = {name: f"{name[:-1]}Q" for name in ORIGINALS}


def metrics_of(table):
    """Return the metrics of a standard table, or some of the input's own where it expects many."""
    traits = ORIGINALS[table]
    own = [Metric(f"own_{number}", better="lower") for number in range(6) if traits.has_many_metrics]
    return [*own, *(column for column in traits.columns if isinstance(column, Metric))]


def protocol_lines(table, called, is_head):
    """Yield the rows of a standard table under the name `called`, with a value for each of its metrics.

    From the base to the head, one row grows, one shrinks, one stays, one is replaced, and one fails.
    """
    levels = (
        {"grows": 300, "shrinks": 40, "stays": 70, "new": 20}
        if is_head
        else {"grows": 200, "shrinks": 50, "stays": 70, "old": 10}
    )
    keys, metrics = ORIGINALS[table].keys, metrics_of(table)
    for metric in metrics:
        fields = ("unit", "better", "aggregate", "noisy")
        yield declare(metric.name, **{field: getattr(metric, field) for field in fields})
    for name, level in (levels | {"breaks": 90}).items():
        line = {"table": called, "key": dict.fromkeys(keys, name)}
        if is_head and name == "breaks":
            yield line | {"values": {"status": "failed"}}
            continue
        values = {metric: 1000 * level - place for place, metric in enumerate(metrics)}
        yield line | {"values": {m.name: value for m, value in values.items() if not m.noisy}}
        for sample in range(5):
            noisy = {m.name: value + 7 * sample for m, value in values.items() if m.noisy}
            yield line | {"sample": sample, "values": noisy}


def outputs(called):
    """Return what each command prints in each format, for inputs that have the tables of `called`.

    `called` gives each standard table the name that it has in the inputs.
    """
    for system in ("base", "head"):
        lines = [line for table in called for line in protocol_lines(table, called[table], system == "head")]
        report(system, {"meta": {"system": system}}, *(line for line in lines if line.get("values", True)))
    first = next(iter(called))
    metric = metrics_of(first)[0]
    headline = f"{called[first]}.{metric.name}"
    rules = [f"--max-each={headline}=1%"]
    if metric.better is None:
        rules.append(f"--declare={metric.name}=lower")
    if metric.aggregate:
        rules.append(f"--max-total={headline}=1%")
    tables = [f"--table={name}" for name in called.values()]
    commands = {
        "show": ["show", "head", *tables],
        "diff": ["diff", "base", "head", *tables],
        "rank": ["diff", "base", "head", "--rank", *tables],
        "gate": ["diff", "base", "head", *rules, *tables],
        "history": ["history", *["base"] * 4, *["head"] * 4, f"--metric={headline}", *tables],
    }
    if any(ORIGINALS[table].holds_functions for table in called):
        commands["ops"] = ["ops", "head"]
    if any(ORIGINALS[table].profile for table in called):
        commands["profile"] = ["profile", "head"]
    printed = {}
    for title, arguments in commands.items():
        # Charts are slow to draw, and neither a ranking nor a mix of tables has any of its own.
        for format in FORMATS[:-1] if title == "rank" or len(called) > 1 else FORMATS:
            result = cli(*arguments, "--format", format)
            assert result.status == (1 if title == "gate" else 0), (title, result.err)
            printed[title, format] = with_original_names(result.out + result.err)
    return printed


def with_original_names(text):
    """Return a text with each alias replaced by the name that it stands for."""
    for name, alias in ALIASES.items():
        text = text.replace(alias, name)
    return text


@pytest.mark.parametrize("tables", [*([name] for name in ORIGINALS), list(ORIGINALS)], ids="+".join)
def test_tables_with_the_same_traits_under_other_names_get_the_same_output(tables, monkeypatch):
    expected = outputs({name: name for name in tables})
    for name in tables:
        monkeypatch.setitem(TABLES, ALIASES[name], ORIGINALS[name])
    actual = outputs({name: ALIASES[name] for name in tables})
    for command_and_format, text in expected.items():
        assert actual[command_and_format].splitlines() == text.splitlines(), command_and_format


def test_a_table_without_the_traits_gets_another_output():
    """This is the control of the test above: the same rows, and an alias that the catalog does not know."""
    expected, actual = outputs({"pass": "pass"}), outputs({"pass": ALIASES["pass"]})
    assert all(actual["diff", format] != expected["diff", format] for format in FORMATS)


# These tables share their name with a key, an info field or an op category, which code may name freely.
ALSO_COLUMNS = {"module", "function", "mnemonic", "queue", "memory", "section"}
STANDARD_NAMES = {*ORIGINALS, *STANDARD.metrics}
HOLDS_A_NAME = re.compile(r"(.*\.)?(table(_name)?|metric(_name)?|\w*(table|metric|base|head)\.name)")
HOLDS_TABLES = re.compile(r"(.*\.)?(tables|TABLES|pairings)(\.(get|pop))?")
TAKES_A_TABLE = re.compile(r"(.*\.)?(table|traits_of|metric_traits_of|diff_of|pair_tables|noun_for)")
LOOKS_UP = re.compile(r".*\.(get|pop|col|select|filter|sort|info)")


def texts_in(node):
    """Return the string literals that an expression is, or that it lists."""
    parts = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def is_like(pattern, node):
    """Return whether the source text of an expression matches a pattern."""
    return bool(pattern.fullmatch(ast.unparse(node)))


def names_tested_by(node):
    """Yield each literal with which one node of a syntax tree tests or looks up a table or a metric."""
    # `is_certain` is set where the code around a literal shows that it names a table or a metric.
    match node:
        case ast.Compare(left, _, comparators):
            operands = [left, *comparators]
            is_certain = any(is_like(HOLDS_A_NAME, each) or is_like(HOLDS_TABLES, each) for each in operands)
        case ast.Subscript(value, index):
            operands, is_certain = [index], is_like(HOLDS_TABLES, value)
        case ast.Match(subject, cases):
            patterns = (part for case in cases for part in ast.walk(case.pattern))
            operands = [part.value for part in patterns if isinstance(part, ast.MatchValue)]
            is_certain = is_like(HOLDS_A_NAME, subject)
        case ast.Call(ast.Attribute(value, "startswith" | "endswith"), operands):
            is_certain = is_like(HOLDS_A_NAME, value)
        case ast.Call(ast.Attribute(ast.Name("re"), "search" | "match" | "fullmatch"), operands):
            is_certain = any(is_like(HOLDS_A_NAME, each) for each in operands)
        case ast.Call(function, operands):
            is_certain = is_like(HOLDS_TABLES, function) or is_like(TAKES_A_TABLE, function)
            if not is_certain and not is_like(LOOKS_UP, function):
                return
        case ast.keyword("table" | "tables" | "metric" | "metrics", value):
            operands, is_certain = [value], True
        case ast.Constant(str(text)) if "_" in text:  # A name such as `code_bytes` is never a plain word.
            operands, is_certain = [node], False
        case _:
            return
    for text in (text for operand in operands for text in texts_in(operand)):
        if is_certain or text in STANDARD_NAMES - ALSO_COLUMNS:
            yield text


def names_tested_in(source):
    """Return the line and the text of each literal with which some code tests a table's or metric's name.

    A module's constants count too, since a list of names there is made to be tested against.
    """
    tree = ast.parse(source)
    hits = {(node.lineno, text) for node in ast.walk(tree) for text in names_tested_by(node)}
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            hits |= {
                (node.lineno, node.value)
                for node in ast.walk(statement)
                if isinstance(node, ast.Constant) and node.value in ORIGINALS.keys() - ALSO_COLUMNS
            }
    return sorted(hits)


def test_no_module_outside_the_catalog_tests_the_name_of_a_table_or_a_metric():
    package = ROOT / "src" / "optstat"
    paths = [path for layer in ("model", "compare", "report") for path in (package / layer).rglob("*.py")]
    paths.remove(package / "model" / "catalog.py")
    hits = [
        f"{path.relative_to(package)}:{line}: {text!r}"
        for path in paths
        for line, text in names_tested_in(path.read_text(encoding="utf-8"))
    ]
    assert hits == [], "declare a trait in model/traits.py and model/catalog.py, and test that"


@pytest.mark.parametrize(
    "code",
    [
        'if metric_diff.table != "module": ...',
        'if table.name in ("queue", "memory"): ...',
        'if name == "dispatch": ...',
        'if "function" in run.tables: ...',
        'run.tables["function"]',
        'run.tables.get("module")',
        'run.table("function")',
        'run.select(tables="function")',
        'traits_of("module")',
        'rows["calls"]',
        'pl.col("cycles")',
        'headline = "code_bytes"',
        'TITLES = {"pass": "Passes"}',
        'match table.name:\n case "module" | "function": ...',
        'if "compile" in metric.name: ...',
        'metric.name.startswith("ops")',
        're.search("compile|link", metric.name)',
    ],
)
def test_the_search_finds_a_test_of_a_name(code):
    assert names_tested_in(code)


@pytest.mark.parametrize(
    "code",
    [
        'if "module" in table.keys: ...',
        'table.rows["function"]',
        'pl.col("name")',
        'counted(count, "function")',
        'GridColumn("calls")',
        "run.tables[name]",
    ],
)
def test_the_search_passes_over_keys_and_words_for_people(code):
    assert not names_tested_in(code)
