"""Print the public Python names, the flags and the fields of the machine output; test_promises.py pins them."""

import inspect
import json
import re
from dataclasses import fields, is_dataclass

import click

import optstat
from optstat.cli.app import app
from optstat.formats.known import FORMATS
from optstat.model.catalog import TABLES

from samples import write_sample
from support import cli, write


def _parameters(name, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{name}({', '.join(p.name for p in parameters if p.kind != p.KEYWORD_ONLY and p.name[0] != '_')})"
    yield from (
        f"{name}({p.name}={p.default!r})" for p in parameters if p.default is not p.empty and p.name[0] != "_"
    )


def python_names():
    built_by_users = ("Info", "Metric", "OpHistogram", "Recorder", "Registry", "Run", "Table")
    for name in sorted(optstat.__all__):
        thing = getattr(optstat, name)
        yield from _parameters(name, thing) if inspect.isfunction(thing) or name in built_by_users else [name]
    for name, members in PUBLIC_MEMBERS.items():
        kind = getattr(optstat, name)
        declared = (
            {*dir(kind), *(f.name for f in fields(kind))}
            if is_dataclass(kind)
            else {*dir(kind), *kind.__init__.__code__.co_names}
        )
        for member in (member for member in members.split() if member in declared):
            value = getattr(kind, member, None)
            yield from (
                _parameters(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]
            )


PUBLIC_MEMBERS = {
    "Comparison": "base head summary rows warnings failures",
    "Explanation": "base head table key sentences warnings",
    "Gate": "passed failures inconclusive warnings strict judged unjudged reasons unjudged_rows left_out grouped_by",
    "History": "changes warnings",
    "OpHistogram": "total is_empty dominant is_memory_bound is_arithmetic_bound merge format_short",
    "Recorder": "meta declare record",
    "Run": "name meta warnings absent registry tables table select save",
    "Why": "causes unexplained_share warnings",
}


def flags():
    context = click.Context(app)
    for name in app.list_commands(context):
        command = app.get_command(context, name)
        yield " ".join(
            ["optstat", name, *(p.metavar for p in command.params if not p.opts[0].startswith("-"))]
        )
        for spellings, choices in re.findall(
            r"(?m)^  ((?:-\w, )?--[\w-]+)(?: [<\[](\S+\|\S+)[>\]])?", cli(name, "--help").out
        ):
            yield from (f"optstat {name} {spellings} {choice}".strip() for choice in choices.split("|"))
    yield from (f"--from {name}" for name in sorted(FORMATS))
    for name, table in TABLES.items():
        yield from (
            f"table {name}: {column}" for column in (*table.keys, *(column.name for column in table.columns))
        )


def _paths(value, path):
    """Only the nesting and the names: a value may be null in one input and a number in another."""
    if isinstance(value, dict) and not re.search(r"\.(meta|key|dims|absent\.\w+)$", path):
        for name, inner in value.items():
            yield from _paths(inner, f"{path}.{name}")
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for item in value:
            yield from _paths(item, f"{path}[]")
    else:
        yield path


def machine_output():
    a, b = (write_sample("report", name, more=more) for more, name in enumerate("ab"))
    write("k.c", "static long g(long x) { return x * x / 7; }\nlong f(long a) { return g(a) + g(a + 1); }")
    cli("replay", "k.c", "--with=a=gcc -O2 -fno-inline", "--with=b=gcc -O2", "-o", "runs")
    commands = {
        "show": ("show", a),
        "show --samples": ("show", write_sample("go", "go"), "--samples"),
        "derive": ("derive", a, "-e", "x=2*spills"),
        "derive --tree": ("derive", a, "-e", "x=2*spills", "--tree=x"),
        "diff": ("diff", a, b, "--declare=spills=lower", "--max-each=spills=0"),
        "diff --why": ("diff", "runs", "--why"),
        "explain": ("explain", "runs/a", "runs/b", "f", "--bisect"),
        "explain a metric": ("explain", a, b, "x", "-e", "x=2*spills"),
        "explain a module": ("explain", "runs/a", "runs/b", "k.c"),
        "history": ("history", a, b),
        "metrics": ("metrics", a),
        "ops": ("ops", "runs/a"),
        "profile": ("profile", write_sample("iree", "bundle")),
    }
    for name, command in commands.items():
        document, lines, sheet = (
            cli(*command, f"--format={format}").out for format in ("json", "jsonl", "csv")
        )
        yield from _paths(json.loads(document), f"{name}, json: ")
        yield from (
            path for line in lines.splitlines() for path in _paths(json.loads(line), f"{name}, jsonl: ")
        )
        yield f"{name}, csv: {sheet.splitlines()[0]}"


def surface():
    return list(dict.fromkeys([*python_names(), *flags(), *machine_output()]))
