"""The one error that users are meant to see."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

PathLike = str | os.PathLike[str]


class OptstatError(Exception):
    """Bad usage or input. The message names the file, the place and the cause."""

    def __init__(self, message: str, excerpt: Sequence[str] = ()) -> None:
        """`excerpt` has lines that show the place."""
        super().__init__("\n".join([message, *excerpt]))
        self._message, self._excerpt = message, tuple(excerpt)


def suggestion(name: str, known: Iterable[str]) -> str:
    """`; did you mean 'x'?`, or nothing. Letter case is the least of differences."""
    spellings = {choice.lower(): choice for choice in known}
    near = get_close_matches(name.lower()[:200], spellings, n=1)
    return f"; did you mean '{spellings[near[0]]}'?" if near else ""


def unknown_name(what: str, name: str, known: Iterable[str]) -> OptstatError:
    """An error for a name that does not exist, with the nearest one or the choices."""
    choices = list(dict.fromkeys(known))
    if len(choices) > 8 and (near := suggestion(name, choices)):
        return OptstatError(f"no {what} '{name}'{near}")
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return OptstatError(f"no {what} '{name}'; " + (f"there are: {listed}" if choices else "there are none"))


@contextmanager
def naming_the_file(path: object) -> Iterator[None]:
    """Turn the system's errors into ours. `path` is named where the error names none."""
    try:
        yield
    except OSError as error:
        raise OptstatError(f"{error.filename or path}: {error.strerror or error}") from None
    except MemoryError:
        raise OptstatError(f"{path}: does not fit in memory") from None
    except UnicodeEncodeError as error:
        raise OptstatError(f"{error.object!a}: not a name in this locale; set LC_ALL=C.UTF-8") from None
