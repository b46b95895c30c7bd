"""JSON and JSON Lines, with errors that name the line."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from optstat.formats.reading.request import read_text
from optstat.model.errors import OptstatError

Parsed = TypeVar("Parsed")


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Only a line feed ends one: JSON text may hold U+2028."""
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def parsed_lines(path: Path, parse: Callable[[dict[str, Any]], Parsed]) -> Iterator[tuple[int, Parsed]]:
    """What `parse` makes of each object of a file, with the number of its line."""
    for number, text in numbered_lines(read_text(path)):
        try:
            yield number, parse(parse_object(text))
        except OptstatError as error:
            raise OptstatError(f"{path}:{number}: {error}") from None


def parse_document(path: Path) -> Any:
    """A file that is one JSON value."""
    return parse_text(read_text(path), path)


def parse_text(text: str, path: Path, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise OptstatError(
            f"{path}:{error.lineno}: not valid JSON at column {error.colno}: {cause}"
        ) from None
    except (RecursionError, ValueError, ArithmeticError):
        raise OptstatError(f"{path}: nested too deeply, or a number has too many digits") from None


def _refuse_constant(name: str) -> NoReturn:
    raise OptstatError(f"{name} is not a JSON number; write null for what was not measured")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def parse_object(line: str) -> dict[str, Any]:
    try:
        value = _DECODER.decode(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise OptstatError(
            f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        ) from None
    except UnicodeEncodeError:
        raise OptstatError("a string holds half of a surrogate pair") from None
    except RecursionError:
        raise OptstatError("nested too deeply") from None
    except ValueError:
        raise OptstatError("a number has too many digits") from None
    if not isinstance(value, dict):
        raise OptstatError("expected a JSON object")
    return value
