"""Define `optstat demo`, which replays a small project, times a program, and says what to try next."""

import shlex
from pathlib import Path

from optstat.cli.flags.comparing import DiffFlags, EffectFlags
from optstat.cli.flags.formulas import FormulaFlags
from optstat.cli.flags.gating import BudgetFlags, GateFlags
from optstat.cli.flags.measuring import DEFAULT_RUNS_FOLDER, Jobs, MeasuringFlags, RunsFolder
from optstat.cli.flags.output import Force, Format, Top
from optstat.cli.flags.reading import CostFlags
from optstat.cli.flags.selecting import SelectionFlags
from optstat.cli.output.console import appearance, note, print_result, progress_bar
from optstat.cli.replay import replay
from optstat.measure.runtime.building import host_compiler
from optstat.model.catalog import RUN_TIME, SELF_TIME
from optstat.model.errors import naming_the_file
from optstat.report.dialects.escaping import printable

CORPUS = Path(__file__).parents[1] / "measure" / "demo_corpus"
PROGRAM = CORPUS.with_name("demo_program")
_LEVELS = ("O2", "O3")
_PROGRAM_LEVELS = ("O1", "O3")  # Some compilers make the same code of the program at -O2 and -O3.
_PROGRAM_BUDGET_SECONDS = 4
_ROWS_IN_TEXT = 5  # This is fewer than usual, to keep a first report short.


def demo(
    output: RunsFolder = DEFAULT_RUNS_FOLDER / "demo",
    force: Force = False,
    jobs: Jobs = None,
    format: Format = "text",
    top: Top = None,
) -> None:
    """Compare optimisation levels on small bundled C projects.

    \b
    Example: optstat demo
    """
    compiler = shlex.join(host_compiler("the demo"))
    systems = [f"{level}={compiler} -{level}" for level in _LEVELS]
    if top is None and format == "text":
        top = _ROWS_IN_TEXT
    replay(
        [CORPUS],
        measuring=MeasuringFlags(systems=systems, output=output, force=force, cost=CostFlags()),
        jobs=jobs,
        no_cache=True,
        format=format,
        comparing=DiffFlags(
            top=top,
            selecting=SelectionFlags(),
            effect=EffectFlags(),
            gate=GateFlags(budget=BudgetFlags(no_config=True)),
        ),
        formulas=FormulaFlags(),
    )
    page = output / "report.html"
    _write_page(output, page)
    next_step = (
        f"optstat replay compile_commands.json --with base='{compiler} -O2' --with head='{compiler} -O3'"
    )
    if format != "text":
        note(next_step)
        return
    print_result(_timed_program(compiler, output / "program", jobs, force=force))
    print_result(
        f"\nOpen {printable(str(page))} in a browser, or look closer:\n"
        f"  optstat diff {printable(shlex.quote(str(output)))} --by module\n"
        "Try it on your own project, with its build system or its compile_commands.json:\n"
        f"  optstat build . --with base='{compiler} -O2' --with head='{compiler} -O3' --run app=./app\n"
        f"  {next_step}\n"
    )


def _timed_program(compiler: str, output: Path, jobs: int | None, *, force: bool) -> str:
    """Build and time the bundled program at two levels, store the Runs in `output`, and return their diff."""
    import optstat

    with progress_bar() as progress:
        base, head = optstat.build(
            PROGRAM,
            {level: f"{compiler} -{level}" for level in _PROGRAM_LEVELS},
            output,
            command="$CC *.c -o fade",
            run={"fade": "./fade"},
            jobs=jobs,
            budget=_PROGRAM_BUDGET_SECONDS,
            force=force,
            progress=progress,
        )
    comparison = optstat.diff(base, head, metrics=[RUN_TIME, SELF_TIME])
    return f"\nA whole program, built and timed: {optstat.render(comparison, **appearance())}"


def _write_page(runs_folder: Path, page: Path) -> None:
    """Write the diff of the demo's two stored Runs to the file `page`, as HTML."""
    import optstat

    base, head = (optstat.read(runs_folder / level) for level in _LEVELS)
    comparison = optstat.diff(base, head)
    text = optstat.render(comparison, "html", why=optstat.why(comparison))
    with naming_the_file(page):
        page.write_text(text, encoding="utf-8")
