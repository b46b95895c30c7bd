from functools import partial
from typing import Annotated

from typer import Argument, Option

from optstat.cli import formulas, options
from optstat.cli.console import appearance, consent, print_result
from optstat.cli.options import OutputFormat


def explain(
    base: Annotated[str, Argument(metavar="BASE", help="Any input.")],
    head: Annotated[str, Argument(metavar="HEAD", help="Any input.")],
    name: Annotated[
        str,
        Argument(metavar="NAME", help="A function, module, kernel or metric, or a unique part of a name."),
    ],
    bisect: Annotated[
        bool, Option("--bisect", help="Find the flags, or the LLVM pass, that make the change.")
    ] = False,
    metric: Annotated[
        str | None,
        Option("--metric", metavar="NAME", help="The metric in question [default for --bisect: code_bytes]."),
    ] = None,
    table: Annotated[str | None, Option("--table", metavar="NAME", help="Look only in this table.")] = None,
    ignore_registers: Annotated[
        bool, Option("--ignore-registers", help="In the code diff, take registers of one kind as equal.")
    ] = False,
    trust: options.Trust = False,
    format: options.Format = OutputFormat.text,
    top: options.Top = None,
    min_effect: options.MinEffect = options.DEFAULT_MIN_EFFECT,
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
    """Why one row changed.

    \b
    Example: optstat explain optstat-runs/base optstat-runs/head parse --bisect
    """
    from optstat.causes.explain import explained
    from optstat.compare.comparison import diff
    from optstat.formats.inputs import read
    from optstat.model.query.selection import Selection
    from optstat.report.render import render

    effect, declared = options.share("--min-effect", min_effect), options.declarations(declare)
    derived = formulas.formulas_of(expressions, defs, constants, arch, dialect, estimate)
    cpu = options.cost_cpu(perf_score, mcpu, [metric or name])
    wishes = options.wishes(Selection.of(table, None, None, None), input_format, key, cpu, salvage)
    old, new = formulas.prepared([read(base, **wishes), read(head, **wishes)], derived, declared)
    comparison = diff(old, new, tables=table, min_effect=effect)
    found = explained(comparison, name, metric, bisect, ignore_registers, partial(consent, trust=trust))
    print_result(render(found, format, top=top, **appearance()), found.warnings)
