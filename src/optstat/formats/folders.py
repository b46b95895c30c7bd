"""List the inputs in a folder that holds one for each point of a series."""

from collections import Counter
from pathlib import Path

from optstat.formats.known import FORMATS
from optstat.formats.recognising import format_of
from optstat.formats.stored import run_folders
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.text.wording import natural_key, some_of


def inputs_in(folder: Path, format: str | None) -> tuple[list[Path], list[str]]:
    """Return the inputs directly in a folder, by name, and a warning if anything there was passed over.

    Those are its stored Runs, or else its files of the commonest known format, or else its folders. There
    are none if the path is no folder, or is one input itself. `format` is that of --from, or None to
    recognise each file.
    """
    with naming_the_file(folder):
        if not folder.is_dir() or (stored := run_folders(folder)) == [folder]:
            return [], []
        visible = (child for child in folder.iterdir() if not child.name.startswith("."))
        children = sorted(visible, key=lambda child: natural_key(child.name))
        if not stored and FORMATS[format_of(folder, format)].format.is_one_measurement:
            return [], []
        formats = {child: name for child in children if child.is_file() and (name := _format(child, format))}
    # The program that wrote the results may lie beside them, and is of a known format too.
    commonest = max(Counter(formats.values()).items(), key=lambda entry: entry[1], default=("", 0))[0]
    files = [child for child, name in formats.items() if name == commonest]
    inputs = stored or files or [child for child in children if child.is_dir()]
    if len(inputs) < 2 and not files:
        return [], []
    others = [child.name for child in children if child not in inputs]
    warning = f"{folder}: passed over {some_of(others)}, which the series does not include"
    return inputs, [warning] if others else []


def _format(file: Path, given: str | None) -> str | None:
    """Return the name of a file's format, or None if it has no known one. One `given` by --from holds."""
    try:
        return format_of(file, given)
    except OptstatError:
        return None
