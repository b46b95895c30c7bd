from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from optstat.cli import formulas, options
from optstat.cli.console import appearance, note, print_result
from optstat.cli.options import OutputFormat
from optstat.cli.show import store
from optstat.model.errors import OptstatError
from optstat.model.text.wording import warnings_of

if TYPE_CHECKING:
    from optstat.formulas.deriving import Derivation, Formulas
    from optstat.model.query.selection import Selection
    from optstat.model.run import Run


def derive(
    source: Annotated[
        str | None, Argument(metavar="INPUT", help="A counter dump, or any other input.")
    ] = None,
    expressions: formulas.Expressions = None,
    defs: formulas.Defs = None,
    constants: formulas.Constants = None,
    arch: formulas.Arch = None,
    dialect: formulas.Dialect = formulas.DialectName.optstat,
    estimate: formulas.Estimate = False,
    tree: Annotated[
        str | None, Option("--tree", metavar="NAME", help="Print this formula with the value of each node.")
    ] = None,
    ast: Annotated[
        bool, Option("--ast", help="Print the tree of each -e as AMD's JSON; needs no input.")
    ] = False,
    output: options.Store = None,
    format: options.Format = OutputFormat.text,
    samples: options.Samples = False,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    perf_score: options.PerfScore = False,
    mcpu: options.Mcpu = None,
    salvage: options.Salvage = False,
    input_format: options.From = None,
    key: options.Keys = None,
    declare: options.Declare = None,
    force: options.Force = False,
) -> None:
    """Compute metrics from formulas, on any input.

    \b
    Example: optstat derive libfoo.a -e 'density=code_bytes/inst_count'
    """
    if ast:
        _print_trees(expressions or (), dialect)
        return
    wanted = formulas.formulas_of(expressions, defs, constants, arch, dialect, estimate)
    if source is None or wanted is None:
        raise OptstatError("derive needs an INPUT, and -e NAME=EXPR or --defs FILE")

    from optstat.formats.inputs import read_runs
    from optstat.model.query.selection import Selection
    from optstat.report.render import render

    selection = Selection.of(table, metric, match, by)
    wishes = options.wishes(selection, input_format, key, options.cost_cpu(perf_score, mcpu, metric), salvage)
    runs = read_runs(source, **wishes | ({"tables": None} if output else {}))
    if tree is not None and (output or metric or by or samples):
        raise OptstatError(
            "--tree follows one formula in single rows: it takes no -o, --metric, --by or --samples"
        )
    if tree is not None and not expressions:
        wanted = replace(wanted, named=[tree])
    made = formulas.derivations(wanted, runs, options.declarations(declare))
    if tree is not None:
        _print_workings(wanted, runs, tree, selection, format, top, warnings_of([d.run for d in made]))
        return
    for name in (
        name for name in table or () if name in runs[0].tables and not any(name in d.results for d in made)
    ):
        raise OptstatError(f"--table {name}: no formula has all its inputs in this table")
    shown = [selection.apply(d.run if metric else _results(d, with_inputs=bool(expressions))) for d in made]
    text, warnings = render(shown, format, top=top, samples=samples, **appearance()), warnings_of(shown)
    if format in ("jsonl", "csv"):  # these have no place for it
        warnings += [f"no {name}: {why}" for run in shown for name, why in run.absent.items()]
    if output:
        warnings += store([derivation.run for derivation in made], output, "derive", source, force=force)
    print_result(text, warnings)
    if output:
        note(f"stored in {output}")


def _results(derivation: "Derivation", *, with_inputs: bool) -> "Run":
    from optstat.model.registry import Registry

    run, shown = derivation.run, derivation.results
    tables = {
        name: run.tables[name].without(
            run.registry.metrics.keys() - {*results, *(derivation.inputs[name] if with_inputs else ())}
        )
        for name, results in shown.items()
    }
    used = {name for table in tables.values() for name in table.columns}
    return replace(run, tables=tables, registry=Registry(run.registry[n] for n in run.registry if n in used))


def _print_trees(expressions: Sequence[str], dialect: formulas.DialectName) -> None:
    from optstat.formulas.ast_dump import ast_dump
    from optstat.formulas.tree import Source

    if not expressions:
        raise OptstatError("--ast needs a formula: -e EXPR")
    texts = formulas.named_formulas(expressions).values()
    print_result("".join(ast_dump(Source(text, "formula", dialect.value)) + "\n" for text in texts))


def _print_workings(
    wanted: "Formulas",
    runs: Sequence["Run"],
    name: str,
    selection: "Selection",
    format: str,
    top: int | None,
    warnings: list[str],
) -> None:
    from optstat.formulas.value_tree import workings
    from optstat.report.dialects.blocks import DEFAULT_TOP
    from optstat.report.output_formats import FOR_PEOPLE
    from optstat.report.render import render_workings

    rows = DEFAULT_TOP if top is None and format in FOR_PEOPLE else top
    found = {run.name: workings(wanted, run, name, selection, rows) for run in runs}
    print_result(render_workings(found, format, **appearance()), warnings)
