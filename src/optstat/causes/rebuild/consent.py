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
    """Wrap `consent`, a callback that permits running stored commands, so that the user is asked only once.

    After a refusal, every later request is refused without asking, and each refusal appends to `warnings`.
    After a yes, later requests are passed to `consent` marked as the user's own commands, so that it can show
    them without asking again.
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
