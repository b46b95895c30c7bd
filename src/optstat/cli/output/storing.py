"""Store the Runs of `show` and `derive` where -o asks for it, and print the command's result."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.cli.flags.output import StoreFlags
from optstat.cli.output.console import note, print_result

if TYPE_CHECKING:
    from optstat.model.run import Run


def store_and_print(
    text: str, warnings: Sequence[str], runs: Sequence["Run"], store: StoreFlags, *, command: str, source: str
) -> None:
    """Store the Runs if `store` names an output folder, and then print the warnings and the text.

    `command` is the optstat command and `source` is the input that it read. Both are stored with the Runs, so
    that the same command on the same input may later overwrite them without --force.
    """
    if store.folder is None:
        print_result(text, warnings)
        return
    from optstat.model.store.run_files import save_runs

    origin = {"command": command, "inputs": [str(Path(source).resolve())]}
    print_result(text, [*warnings, *save_runs(runs, store.folder, origin, force=store.force)])
    note(f"stored in {store.folder}")
