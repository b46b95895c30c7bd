"""Decide whether the commands that a Run has stored may be run. A Run may come from anyone."""

from collections.abc import Callable, Sequence

# A Consent is given the commands and whether the user made their Runs here, and returns whether to run them.
Consent = Callable[[Sequence[str], bool], bool]


def without_asking(*, trust: bool) -> Consent:
    """Return a callback that decides, without a prompt, whether stored compile commands may be run.

    It allows them if the user recorded them on this machine. With `trust`, it allows them whoever recorded
    them.
    """
    return lambda _, is_own: is_own or trust


def remembering(consent: Consent, warnings: list[str]) -> Consent:
    """Wrap `consent` so that the user is asked at most once whether stored commands may be run.

    `consent(commands, is_own)` returns True to allow the commands, and does not prompt if `is_own` is True.
    After a yes, the wrapper always passes `is_own=True`. After a no, it returns False without calling
    `consent`. Each time it returns False, it appends a message to `warnings`.
    """
    answer: bool | None = None

    def ask(commands: Sequence[str], is_own: bool) -> bool:
        nonlocal answer
        if answer is not False:
            answer = consent(commands, is_own or answer is True)
        if not answer:
            warnings.append(
                "a Run was not made by you on this machine, so its commands were not run; --trust allows that"
            )
        return answer

    return ask
