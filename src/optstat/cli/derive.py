"""Define `optstat derive`, which computes metrics from formulas and can show how a value came about."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import InputFormulaFlags, parse_expressions
from optstat.cli.flags.output import Format, Samples, StoreFlags, Top
from optstat.cli.flags.reading import CostFlags, InputFlags, ReadingFlags
from optstat.cli.flags.selecting import SelectionFlags
from optstat.cli.output.console import appearance, complain, print_result
from optstat.cli.output.storing import store_and_print
from optstat.formulas.preparing import derive_each
from optstat.formulas.tree import Source
from optstat.model.errors import OptstatError
from optstat.model.text.wording import warnings_of
from optstat.report.output_formats import FOR_PEOPLE

if TYPE_CHECKING:
    from optstat.formulas.deriving import Formulas
    from optstat.model.query.selection import Selection
    from optstat.model.run import Run

_FORMATS_OF_ROWS_ALONE = ("jsonl", "csv")  # These have no place to say why a metric is absent.


def derive(
    source: Annotated[
        str | None, Argument(metavar="INPUT", help="A counter dump, or any other input.")
    ] = None,
    *,
    formulas: InputFormulaFlags,
    tree: Annotated[
        str | None, Option("--tree", metavar="NAME", help="Print this formula with the value of each node.")
    ] = None,
    ast: Annotated[
        bool, Option("--ast", help="Print the syntax tree of each -e as AMD's JSON. This needs no input.")
    ] = False,
    store: StoreFlags,
    format: Format = "text",
    top: Top = None,
    samples: Samples = False,
    selecting: SelectionFlags,
    reading: ReadingFlags,
) -> None:
    """Compute metrics from formulas, on any input.

    \b
    Example: optstat derive libfoo.a -e 'density=code_bytes/inst_count'
    """
    if ast:
        if source is not None or reading != ReadingFlags(InputFlags(), CostFlags()):
            complain("warning", "--ast reads no input, so INPUT and the flags for reading it have no effect")
        _print_syntax_trees(formulas)
        return
    preparation = formulas.preparation()
    wanted = preparation.formulas
    if source is None or wanted is None:
        raise OptstatError("derive needs an INPUT, and -e NAME=EXPR or --defs FILE")
    if tree is not None and (store.folder or selecting.metrics or selecting.by or samples):
        raise OptstatError(
            "--tree follows one formula in single rows: it takes no -o, --metric, --by or --samples"
        )
    if tree is not None and not formulas.expressions:
        wanted = replace(wanted, named=[tree])

    from optstat.formats.inputs import read_input, with_warnings
    from optstat.formulas.shown_results import shown_results
    from optstat.report.render import render

    selection = selecting.selection()
    options = preparation.widened(reading.options(selection))
    loaded = read_input(source, replace(options, tables=()) if store.folder else options)
    derivations = derive_each(wanted, loaded.runs, preparation.declarations)
    derived = [derivation.run for derivation in derivations]
    if tree is not None:
        text = _render_value_trees(wanted, tree, loaded.runs, selection, format, top)
        print_result(text, warnings_of(with_warnings(derived, loaded.option_warnings)))
        return
    shown = shown_results(derivations, selection, with_inputs=bool(formulas.expressions))
    shown = with_warnings(shown, loaded.option_warnings)
    text, warnings = render(shown, format, top=top, samples=samples, **appearance()), warnings_of(shown)
    if format in _FORMATS_OF_ROWS_ALONE:
        warnings += [f"no {name}: {reason}" for run in shown for name, reason in run.absent.items()]
    store_and_print(text, warnings, derived, store, command="derive", source=source)


def _print_syntax_trees(flags: InputFormulaFlags) -> None:
    """Print the syntax tree of each -e formula, as the JSON that AMD's own parser writes."""
    from optstat.formulas.ast_dump import ast_dump

    if not flags.expressions:
        raise OptstatError("--ast needs a formula: -e EXPR")
    texts = parse_expressions(flags.expressions).values()
    print_result("".join(ast_dump(Source(text, "formula", flags.dialect)) + "\n" for text in texts))


def _render_value_trees(
    formulas: "Formulas",
    name: str,
    runs: Sequence["Run"],
    selection: "Selection",
    format: str,
    top: int | None,
) -> str:
    """Return the report of --tree, which shows the formula `name` with the value of each subexpression.

    `selection` picks the rows of each Run to show, and `top` limits their number. `format` is the output
    format. If `top` is None, formats for people, such as text, apply a default limit, while formats such as
    JSON show all the rows.
    """
    from optstat.formulas.value_tree import workings
    from optstat.report.dialects.blocks import DEFAULT_TOP
    from optstat.report.render import render_workings

    if top is None and format in FOR_PEOPLE:
        top = DEFAULT_TOP
    trees = {run.name: workings(formulas, run, name, selection, top) for run in runs}
    return render_workings(trees, format, **appearance())
