"""Shorten the long names of C++ and Rust functions, so that a table of a profile stays readable."""

import re
from collections.abc import Sequence

from optstat.compare.match.spellings import BINARY_IN_NAME, qualified_name, with_masked_operators

_LONGEST_WHOLE_NAME = 30
# These say nothing that a reader of a profile needs.
_CLUTTER = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]|(?<=std::)(?:__cxx11|__1)::")


def short_names(names: Sequence[str]) -> list[str]:
    """Return the demangled `names`, each without as much of its signature as still tells it from the others.

    For example, `void std::sort<int*>(int*, int*)` gives `std::sort<…>`, or `std::sort<int*>` if another
    instance is among the names. Short names stay whole.
    """
    forms = [_forms(name) for name in names]
    owners: dict[str, set[str]] = {}
    for name, of_name in zip(names, forms, strict=True):
        for form in of_name:
            owners.setdefault(form, set()).add(name)
    return [
        name
        if len(name) <= _LONGEST_WHOLE_NAME
        else next((form for form in of_name if len(owners[form]) == 1), name)
        for name, of_name in zip(names, forms, strict=True)
    ]


def _forms(name: str) -> list[str]:
    """Return the shorter ways to write a function's name, the shortest first."""
    function = BINARY_IN_NAME.sub("", name)
    text = _CLUTTER.sub("", function)
    qualified, parameters = qualified_name(text)
    folded = _without_arguments(qualified)
    return [
        form + name[len(function) :]
        for form in sorted((folded, folded + parameters, qualified, text), key=len)
    ]


def _without_arguments(name: str) -> str:
    """Return a name with `<…>` for each list of template arguments. Rust's `<Type as Trait>::` stays."""
    kept, depth = [], 0
    for place, (character, masked) in enumerate(zip(name, with_masked_operators(name), strict=True)):
        opens = masked == "<" and (depth > 0 or (place > 0 and name[place - 1] not in ":<& "))
        if opens or depth:
            kept.append("" if depth else "<…>")
            depth += opens - (masked == ">" and name[place - 1] != "-")
        else:
            kept.append(character)
    return "".join(kept)
