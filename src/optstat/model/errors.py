"""The one error that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class OptstatError(Exception):
    """Bad usage or input. The message names the file, the place and the cause."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> OptstatError:
    """An error for a name that does not exist, with the nearest one or the choices."""
    choices = list(dict.fromkeys(known))
    if len(choices) > 8 and (near := get_close_matches(name, choices, n=1)):
        return OptstatError(f"no {what} '{name}'; did you mean '{near[0]}'?")
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return OptstatError(f"no {what} '{name}'; " + (f"there are: {listed}" if choices else "there are none"))


@contextmanager
def naming_the_file(path: object) -> Iterator[None]:
    """Turn the system's errors into ours. `path` is named where the error names none."""
    try:
        yield
    except OSError as error:
        raise OptstatError(f"{error.filename or path}: {error.strerror or error}") from None
    except UnicodeEncodeError as error:
        raise OptstatError(f"{error.object!a}: not a name in this locale; set LC_ALL=C.UTF-8") from None
