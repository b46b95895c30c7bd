import shlex
from pathlib import Path

from optstat.cli import options
from optstat.cli.console import note, print_result
from optstat.cli.options import OutputFormat
from optstat.cli.replay import replay
from optstat.measure.runtime import host_compiler
from optstat.model.errors import naming_the_file
from optstat.report.dialects.escaping import printable

_LEVELS = ("O2", "O3")
CORPUS = Path(__file__).parents[1] / "measure" / "demo_corpus"


def demo(
    output: options.Runs = options.DEFAULT_RUNS / "demo",
    jobs: options.Jobs = None,
    force: options.Force = False,
    format: options.Format = OutputFormat.text,
    top: options.Top = None,
) -> None:
    """The whole loop on a small bundled C project: -O2 against -O3.

    \b
    Example: optstat demo
    """
    compiler = shlex.join(host_compiler("the demo"))
    systems = [f"{level}={compiler} -{level}" for level in _LEVELS]
    is_text = format is OutputFormat.text
    replay(
        [CORPUS],
        systems,
        output,
        jobs,
        no_cache=True,
        force=force,
        no_config=True,
        format=format,
        top=5 if top is None and is_text else top,
    )
    page = output / "report.html"
    _write_page(output, page)
    advice = [
        "",
        f"Open {printable(str(page))} in a browser, or look closer:",
        f"  optstat diff {printable(shlex.quote(str(output)))} --by module",
        "Try it on your own project (a compile_commands.json, a folder or source files):",
        f"  optstat replay compile_commands.json --with base='{compiler} -O2' --with head='{compiler} -O3'",
    ]
    if is_text:
        print_result("\n".join(advice) + "\n")
    else:
        note(advice[-1].strip())


def _write_page(runs: Path, page: Path) -> None:
    import optstat

    base, head = (optstat.read(runs / level) for level in _LEVELS)
    with naming_the_file(page):
        page.write_text(optstat.render(optstat.diff(base, head), "html"), encoding="utf-8")
