"""Apply what -e, --defs and --declare add to the Runs of one command, before they are shown or compared.

Polars is imported only when there are Runs, so that a command can start to compile without waiting for it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optstat.formats.reading.options import ReadOptions
    from optstat.formulas.deriving import Derivation, Formulas
    from optstat.model.run import Run


@dataclass(frozen=True)
class Preparation:
    """A Preparation holds any formulas to compute on each Run, and the words of --declare by metric.

    `formula_words` has the names that occur in the formulas of -e.
    """

    formulas: "Formulas | None"
    declarations: Mapping[str, str]
    formula_words: Sequence[str] = ()

    def widened(self, options: "ReadOptions") -> "ReadOptions":
        """Return `options` with the names that the user treats as metrics, so that a reader keeps them so."""
        return replace(options, declared=[*self.declarations, *self.formula_words])

    def apply(self, runs: Sequence["Run"]) -> list["Run"]:
        """Return the Runs with the user's formulas computed as new metrics, and with --declare applied.

        --declare overrides properties of metrics, such as their unit or whether lower is better.
        """
        from optstat.model.query.redeclaring import redeclared

        if self.formulas is None:
            return redeclared(runs, self.declarations)
        return [derivation.run for derivation in derive_each(self.formulas, runs, self.declarations)]


def derive_each(
    formulas: "Formulas", runs: Sequence["Run"], declarations: Mapping[str, str]
) -> list["Derivation"]:
    """Compute the formulas on each Run, and return a Derivation (the extended Run and its errors) for each.

    `declarations` maps a metric's name to properties to set on it, written as for --declare, such as
    "lower,noisy". Raise if a formula fails on every Run. If it fails only on some, those get a warning.
    """
    from optstat.model.query.redeclaring import metrics_by_spelling, redeclared

    # A result inherits from its inputs, so those are declared first, and the results afterwards.
    known = metrics_by_spelling(runs)
    of_inputs = {name: words for name, words in declarations.items() if name in known}
    derivations = [formulas.apply(run) for run in redeclared(runs, of_inputs)]
    for name, error in derivations[0].errors.items():
        if all(name in derivation.errors for derivation in derivations):
            raise error
    for derivation in derivations:
        derivation.run.meta["warnings"] += [
            f"no {name}: {error.cause}" for name, error in derivation.errors.items()
        ]
    declared = redeclared([derivation.run for derivation in derivations], declarations)
    return [replace(derivation, run=run) for derivation, run in zip(derivations, declared, strict=True)]
