"""Read the kernel descriptors of the Vyre GPU compiler from JSON, which holds one or a list of them."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from optstat.code.decode.rules import Rules, Trait
from optstat.code.textual.text_function import TextFunction
from optstat.model.errors import OptstatError

_DEEPEST = 2000
_TOO_DEEP = f"bodies or values are nested more than {_DEEPEST:,} deep"


def functions(source: str, rules: Rules) -> Iterator[TextFunction]:
    """Yield a function for each kernel descriptor in JSON from the Vyre GPU compiler.

    Its name is the descriptor's `id`, or "" if there is none. Its operations are classified by `rules`.
    """
    document = _parsed(source)
    for index, descriptor in enumerate(document if isinstance(document, list) else [document]):
        place = f"[{index}]." if isinstance(document, list) else ""
        if not isinstance(descriptor, dict) or not isinstance(descriptor.get("id", ""), str):
            raise OptstatError(f'{place or "the top"}: a descriptor is an object, with text as its "id"')
        name = descriptor.get("id", "").encode(errors="replace").decode()
        yield TextFunction(name, "global", list(_ops(descriptor.get("body"), f"{place}body", rules)))


def _parsed(source: str) -> Any:
    """Return the value of JSON text that may be deeply nested. Raise OptstatError if it cannot be read."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 2 * _DEEPEST)  # Each body nests twice, as an object in a list.
    try:
        return json.loads(source)
    except json.JSONDecodeError as error:
        raise OptstatError(
            f"line {error.lineno}: not valid JSON at column {error.colno}: {error.msg}"
        ) from None
    except RecursionError:
        raise OptstatError(_TOO_DEEP) from None
    except ValueError:
        raise OptstatError("a number has too many digits") from None
    finally:
        sys.setrecursionlimit(limit)


def _ops(top: Any, top_place: str, rules: Rules) -> Iterator[int]:
    """Classify each operation in the body of a Vyre kernel, and yield the id that `rules` gives it.

    `top` is the body as parsed JSON, and the bodies nested in it are included. `top_place` is its path in the
    JSON, for the OptstatError that a malformed body or an unknown operation raises.
    """
    waiting = [(top, top_place, 0)]
    while waiting:
        body, place, depth = waiting.pop()
        if depth > _DEEPEST:
            raise OptstatError(_TOO_DEEP)
        if not isinstance(body, dict) or not all(
            isinstance(body.get(key), list) for key in ("ops", "child_bodies")
        ):
            raise OptstatError(f'{_shortened(place)}: a body needs the lists "ops" and "child_bodies"')
        for index, entry in enumerate(body["ops"]):
            kind = entry.get("kind") if isinstance(entry, dict) else None
            name = next(iter(kind)) if isinstance(kind, dict) and len(kind) == 1 else kind
            if not isinstance(name, str):
                raise OptstatError(
                    f'{_shortened(place)}.ops[{index}]: "kind" must be a name, or an object with one key'
                )
            op = rules.op(name)
            if not name or rules.kinds[op] & Trait.UNKNOWN:
                raise OptstatError(f"{_shortened(place)}.ops[{index}]: unknown op kind {name!r:.80}")
            yield op
        waiting += [
            (child, f"{place}.child_bodies[{index}]", depth + 1)
            for index, child in enumerate(body["child_bodies"])
        ]


def _shortened(place: str) -> str:
    """Return a path in the JSON for an error message, with its middle cut out if it is very long."""
    return place if len(place) < 200 else f"{place[:80]} ... {place[-80:]}"
