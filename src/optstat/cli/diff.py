import os
from collections import Counter
from typing import Annotated

from typer import Argument, Option

from optstat.cli import formulas, gate, options
from optstat.cli.comparing import Printing, has_results
from optstat.cli.options import OutputFormat
from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError


def diff(
    sources: Annotated[
        list[str],
        Argument(
            metavar="BASE HEAD...",
            help="Any inputs; one if it holds several systems; A1 A2 vs B1 B2 to pool runs.",
        ),
    ],
    base: Annotated[
        str | None, Option("--base", metavar="NAME", help="The system to compare with [default: the first].")
    ] = None,
    format: options.Format = OutputFormat.text,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    min_effect: options.MinEffect = options.DEFAULT_MIN_EFFECT,
    rank: Annotated[bool, Option("--rank", help="Print a ranking of all the systems, side by side.")] = False,
    why: options.Why = False,
    trust: options.Trust = False,
    max_total: gate.MaxTotal = None,
    max_each: gate.MaxEach = None,
    config: gate.Config = None,
    no_config: gate.NoConfig = False,
    expressions: formulas.Expressions = None,
    defs: formulas.Defs = None,
    constants: formulas.Constants = None,
    arch: formulas.Arch = None,
    dialect: formulas.Dialect = formulas.DialectName.optstat,
    estimate: formulas.Estimate = False,
    perf_score: options.PerfScore = False,
    mcpu: options.Mcpu = None,
    salvage: options.Salvage = False,
    input_format: options.From = None,
    key: options.Keys = None,
    declare: options.Declare = None,
) -> None:
    """What changed between two or more inputs.

    \b
    Example: optstat diff old/libfoo.so new/libfoo.so --by module
    """
    from optstat.compare.pooling import pool
    from optstat.formats.inputs import pick_system, read, read_all
    from optstat.model.query.selection import Selection

    effect, declared = options.share("--min-effect", min_effect), options.declarations(declare)
    derived = formulas.formulas_of(expressions, defs, constants, arch, dialect, estimate)
    rules = gate.rules_of(max_total, max_each, config, no_config)
    printing = Printing(format, top, table, metric, match, by, effect, declared, derived, rules, why, trust)
    selection = Selection.of(table, metric, match, by)
    wishes = options.wishes(selection, input_format, key, printing.cost_cpu(perf_score, mcpu), salvage)
    if wishes["tables"] and (rules or why):  # these may be about another table than those to print
        wishes["tables"] = [*wishes["tables"], EVERY_TABLE]
    if len(sources) == 1:
        sides = [[run] for run in read_all(sources[0], **wishes)]
    else:
        sides = [[read(source, **wishes) for source in side] for side in _sides(sources)]
    if len(sides) < 2:
        raise OptstatError(f"{sources[0]}: holds only one system; name a second input to compare it with")
    # Formulas come first, since they pair the values of one run.
    ready = iter(formulas.prepared([run for side in sides for run in side], derived, declared))
    runs = [pool([next(ready) for _ in side]) for side in sides]
    if base is not None:
        chosen = pick_system(runs, base, "--base")
        runs.sort(key=lambda run: run is not chosen)
    printing.print_diff(
        runs, rank=rank, of_one_file=len(sources) == 1 and (base is None or has_results(runs[0]))
    )


def _sides(sources: list[str]) -> list[list[str]]:
    if not any(source.lower() == "vs" for source in sources):
        return [[source] for source in sources]
    sides: list[list[str]] = [[]]
    for source in sources:
        if source.lower() == "vs":
            sides.append([])
        else:
            sides[-1].append(source)
    if not all(sides):
        raise OptstatError("vs needs inputs on both sides, as in A1 A2 vs B1 B2")
    for side in sides:
        path, count = Counter(map(os.path.realpath, side)).most_common(1)[0]
        if count > 1:
            raise OptstatError(f"{path}: is named twice on one side, and would pass for two runs")
    return sides
