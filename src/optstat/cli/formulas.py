"""The flags for derived metrics, which several commands share."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from optstat.model.errors import OptstatError

if TYPE_CHECKING:
    from optstat.formulas.deriving import Derivation, Formulas
    from optstat.model.run import Run


class DialectName(StrEnum):
    optstat = "optstat"
    amd = "amd"


Expressions = Annotated[
    list[str] | None,
    Option(
        "--expression", "-e", metavar="NAME=EXPR", help="A derived metric, or a name from --defs. Repeatable."
    ),
]
Defs = Annotated[
    list[Path] | None,
    Option("--defs", metavar="FILE", help="YAML definitions; without -e, all are computed."),
]
Constants = Annotated[
    list[str] | None, Option("--const", metavar="NAME=VALUE", help="A constant for formulas.")
]
Arch = Annotated[
    str | None, Option("--arch", metavar="GFX", help="The GPU, where the input does not name it.")
]
Dialect = Annotated[DialectName, Option("--dialect", case_sensitive=False, help="The language of -e.")]
Estimate = Annotated[
    bool, Option("--estimate", help="Let the mean stand in for units that a dump has summed, marked ~.")
]


def formulas_of(
    expressions: Sequence[str] | None,
    defs: Sequence[Path] | None = None,
    constants: Sequence[str] | None = None,
    arch: str | None = None,
    dialect: DialectName = DialectName.optstat,
    estimate: bool = False,
) -> "Formulas | None":
    if not expressions and not defs:
        if constants or arch or estimate:
            raise OptstatError(
                "--const, --arch and --estimate are for formulas; add -e NAME=EXPR or --defs FILE"
            )
        return None
    from optstat.formulas.deriving import Formulas

    given = dict(map(_constant, constants or ()))
    return Formulas.of(named_formulas(expressions or ()), defs or (), given, arch, dialect.value, estimate)


def named_formulas(expressions: Sequence[str]) -> dict[str, str]:
    """Without NAME=, a formula is named by its own text."""
    found: dict[str, str] = {}
    for text in expressions:
        parts = re.fullmatch(r"(?:\s*`([^`]+)`\s*|([^=(`]+))=(.*)", text, re.DOTALL)
        name, formula = (parts[1] or parts[2].strip(), parts[3]) if parts else (text.strip(), text.strip())
        if found.setdefault(name, formula) != formula:
            raise OptstatError(f"-e {name}: two formulas have this name")
    return found


def derivations(
    formulas: "Formulas", runs: Sequence["Run"], declared: Mapping[str, str]
) -> list["Derivation"]:
    """A formula must work for some Run. The others say why they lack it."""
    from dataclasses import replace

    from optstat.model.query.redeclaring import redeclared

    inputs = {
        name: words for name, words in declared.items() if any(name in run.registry.metrics for run in runs)
    }
    made = [formulas.apply(run) for run in redeclared(runs, inputs)]
    for name, error in made[0].errors.items():
        if all(name in derivation.errors for derivation in made):
            raise error
    for derivation in made:
        derivation.run.meta["warnings"] += [
            f"no {name}: {error.cause}" for name, error in derivation.errors.items()
        ]
    finished = redeclared([derivation.run for derivation in made], declared)
    return [replace(derivation, run=run) for derivation, run in zip(made, finished, strict=True)]


def prepared(runs: Sequence["Run"], formulas: "Formulas | None", declared: Mapping[str, str]) -> list["Run"]:
    """The Runs with what -e, --defs and --declare add."""
    from optstat.model.query.redeclaring import redeclared

    if formulas is None:
        return redeclared(runs, declared)
    return [derivation.run for derivation in derivations(formulas, runs, declared)]


def _constant(text: str) -> tuple[str, float]:
    parts = re.fullmatch(
        r"\s*([^=]+?)\s*=\s*([-+]?(?:([0-9]{1,37})|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))\s*",
        text,
    )
    if not parts:
        raise OptstatError(f"--const {text}: expected NAME=NUMBER, as in simd_count=1216")
    return parts[1], int(parts[2]) if parts[3] else float(parts[2])
