"""JSON Lines, with errors that name the line."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn

from optstat.model.errors import OptstatError


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Only a line feed ends one: JSON text may hold U+2028."""
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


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
