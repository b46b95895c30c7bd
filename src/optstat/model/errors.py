"""Define the one error that users are meant to see, and helpers that word it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

PathLike = str | os.PathLike[str]

_MOST_COMPARED_CHARACTERS = 200  # Comparing a longer name with every choice would be slow.
_FEW_CHOICES = 8  # A list this short helps more than a guess does.
_MOST_LISTED_CHOICES = 20


class OptstatError(Exception):
    """An OptstatError reports bad usage or input. Its message names the file, the place and the cause."""

    def __init__(self, message: str, excerpt: Sequence[str] = ()) -> None:
        """Make an error from a one-line message and an `excerpt`, whose lines show the faulty place."""
        super().__init__("\n".join([message, *excerpt]))
        self._message, self._excerpt = message, tuple(excerpt)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return `; did you mean 'x'?` with the known name that is closest to `name`, or "" if none is close.

    Letter case is ignored.
    """
    spellings = {choice.lower(): choice for choice in known}
    from difflib import get_close_matches

    near = get_close_matches(name.lower()[:_MOST_COMPARED_CHARACTERS], spellings, n=1)
    return f"; did you mean '{spellings[near[0]]}'?" if near else ""


def unknown_name(what: str, name: str, known: Iterable[str]) -> OptstatError:
    """Return an error which says that no `what` (such as "table") is called `name`.

    The message lists the known names or, where there are many, suggests the closest one.
    """
    choices = list(dict.fromkeys(known))
    if len(choices) > _FEW_CHOICES and (near := suggestion(name, choices)):
        return OptstatError(f"no {what} '{name}'{near}")
    listed = ", ".join(choices[:_MOST_LISTED_CHOICES])
    if len(choices) > _MOST_LISTED_CHOICES:
        listed += ", ..."
    return OptstatError(f"no {what} '{name}'; " + (f"there are: {listed}" if choices else "there are none"))


@contextmanager
def naming_the_file(path: object) -> Iterator[None]:
    """Turn an OSError, a MemoryError or a UnicodeEncodeError in the block into an OptstatError.

    The message names the file that the error names, or else `path`.
    """
    try:
        yield
    except OSError as error:
        raise OptstatError(f"{error.filename or path}: {error.strerror or error}") from None
    except MemoryError:
        raise OptstatError(f"{path}: does not fit in memory") from None
    except UnicodeEncodeError as error:
        raise OptstatError(
            f"{error.object!a}: this locale cannot spell the file's name; set LC_ALL=C.UTF-8"
        ) from None
