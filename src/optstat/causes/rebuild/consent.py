"""Decide whether the commands that a Run has stored may be run. A Run may come from anyone."""

from collections.abc import Callable, Sequence

# A Consent is given the commands and whether the user made their Runs here, and returns whether to run them.
Consent = Callable[[Sequence[str], bool], bool]


def without_asking(*, trust: bool) -> Consent:
    """Return a Consent that allows the commands of the user's own Runs, and with `trust` those of any Run."""
    return lambda _, is_own: is_own or trust


def remembering(consent: Consent, warnings: list[str]) -> Consent:
    """Return a Consent that keeps to the first answer of `consent`, and adds a warning when it refuses.

    After a yes, `consent` is still given later commands so that it can show them, but as the user's own.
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
