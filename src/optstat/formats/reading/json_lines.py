"""Parse JSON and JSON Lines, with errors that name the line."""

import json
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from optstat.formats.reading.request import read_text
from optstat.model.errors import OptstatError

Parsed = TypeVar("Parsed")
_STRETCH = 2**16  # so many characters are split at once, so that a long text is not held twice


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) for each line of `text` that is not blank. The first line is number 1.

    Only a line feed ends a line, because JSON text may hold U+2028, at which `splitlines` would split.
    """
    lines = chain.from_iterable(stretch.split("\n") for stretch in _stretches(text))
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _stretches(text: str) -> Iterator[str]:
    """Yield `text` in parts of whole lines, without the line feeds between the parts."""
    start = 0
    while (end := text.find("\n", start + _STRETCH)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def parsed_lines(path: Path, parse: Callable[[dict[str, Any]], Parsed]) -> Iterator[tuple[int, Parsed]]:
    """Yield, for each object in a JSON Lines file, its line number and what `parse` returns for it.

    If `parse` raises an OptstatError, the path and the line number are put before its message.
    """
    for number, text in numbered_lines(read_text(path)):
        try:
            yield number, parse(parse_object(text))
        except OptstatError as error:
            raise OptstatError(f"{path}:{number}: {error}") from None


def parse_document(path: Path) -> Any:
    """Read a file that holds one JSON value, and return that value."""
    return parse_text(read_text(path), path)


def parse_text(text: str, path: Path, **hooks: Any) -> Any:
    """Return the JSON value in `text`. Errors name `path`, and `hooks` are passed to `json.loads`."""
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise OptstatError(f"{path}:{error.lineno}: {_syntax_fault(error)}") from None
    except (RecursionError, ValueError, ArithmeticError):
        raise OptstatError(f"{path}: nested too deeply, or a number has too many digits") from None


def _syntax_fault(error: json.JSONDecodeError) -> str:
    """Return a message with the column and the cause of a syntax error."""
    return f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"


def _refuse_constant(name: str) -> NoReturn:
    """Raise an error for `NaN` or `Infinity`, which Python's parser would otherwise accept."""
    raise OptstatError(f"{name} is not a JSON number; write null for what was not measured")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def parse_object(line: str) -> dict[str, Any]:
    """Return the JSON object on one line, or raise an error that says what is wrong with the line."""
    try:
        value = _DECODER.decode(line)
        if "\\ud" in line or "\\uD" in line:
            # Encoding fails if an escape gave half of a surrogate pair.
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise OptstatError(_syntax_fault(error)) from None
    except UnicodeEncodeError:
        raise OptstatError("a string holds half of a surrogate pair") from None
    except RecursionError:
        raise OptstatError("nested too deeply") from None
    except ValueError:
        raise OptstatError("a number has too many digits") from None
    if not isinstance(value, dict):
        raise OptstatError("expected a JSON object")
    return value
