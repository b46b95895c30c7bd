"""Add derived metrics to a Run."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from optstat.formulas import amd
from optstat.formulas.definitions import Definition, for_architecture, load_definitions
from optstat.formulas.derived_run import DerivedRunBuilder, is_label
from optstat.formulas.planning import Planner, Scope
from optstat.formulas.tree import Dialect, FormulaError, Source
from optstat.model.columns import check_column_name
from optstat.model.errors import OptstatError, suggestion, unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.flat_views import metrics_of
from optstat.model.run import Run
from optstat.model.text.wording import some_of

File = str | os.PathLike[str]
_LARGEST_INTEGER = 1e38  # The store holds whole numbers of up to 38 digits.
_LONGEST_NAME_IN_MESSAGES = 40
_SIZES = {name: Definition(name, Source(text, name, "amd")) for name, text in amd.SIZES.items()}


def derive(
    run: Run,
    formulas: Mapping[str, str] | None = None,
    *,
    defs: File | Sequence[File] = (),
    constants: Mapping[str, float] | None = None,
    arch: str | None = None,
    dialect: Dialect = "optstat",
    estimate: bool = False,
) -> Run:
    """Return a copy of the Run with new metrics that are computed from formulas.

    `formulas` maps each new metric's name to an expression, as in `{"ipc": "instructions/cycles"}`. Raise if
    one of these cannot be computed.

    `defs` names YAML files that define more formulas, which the expressions may refer to. If `formulas` is
    not given, all the formulas in the files are computed instead. Any that cannot be computed is then
    skipped, and the returned Run's `absent` gives the reason.

    `constants` maps names in the formulas to numbers. `arch` overrides the GPU architecture that the Run
    records. `dialect` is the variant of the formula language, "optstat" or "amd".

    `estimate` matters when a formula needs a GPU counter's value in each hardware unit, but only the total
    was recorded. If it is set, each unit is assumed to have an equal share of the total.
    """
    derivation = Formulas.of(formulas or {}, defs, constants or {}, arch, dialect, estimate).apply(run)
    if derivation.errors:
        raise next(iter(derivation.errors.values()))
    return derivation.run


@dataclass(frozen=True)
class Derivation:
    """A Derivation holds a Run with its derived metrics, and says which they are and which failed.

    `results` names the formulas' metrics by table. `inputs` names, by table, the metrics that they read and
    that have the same dimensions, and so can be shown beside them. `errors` has the error of each formula
    that was asked for by name and could not be computed.
    """

    run: Run
    results: dict[str, list[str]]
    inputs: dict[str, list[str]]
    errors: dict[str, FormulaError]


@dataclass(frozen=True)
class Formulas:
    """A Formulas holds what the user asked to derive, parsed and ready to be applied to any Run.

    `expressions` are the formulas of `-e NAME=EXPR`. `named` lists the `definitions` from files that were
    asked for by `-e NAME` alone. If both are empty, every definition is wanted.
    """

    expressions: dict[str, Definition]
    named: list[str]
    definitions: list[Definition]
    constants: Mapping[str, float]
    arch: str | None
    may_estimate: bool

    @classmethod
    def of(
        cls,
        formulas: Mapping[str, str],
        defs: File | Sequence[File],
        constants: Mapping[str, float],
        arch: str | None,
        dialect: Dialect,
        estimate: bool,
    ) -> "Formulas":
        """Parse the user's formulas, and return a Formulas object that can compute them on any Run.

        `formulas` maps names to expressions, and `defs` names YAML files with more formulas. `constants` maps
        names in the formulas to numbers. `arch` overrides the GPU architecture that a Run records. `dialect`
        is the variant of the formula language. `estimate` allows approximate results where a GPU counter was
        not recorded in enough detail.

        Raise if an expression, a file, a constant or the dialect is invalid.
        """
        if dialect not in get_args(Dialect):
            raise unknown_name("dialect", dialect, get_args(Dialect))
        for name, value in constants.items():
            bound = _LARGEST_INTEGER if isinstance(value, int) else math.inf
            if not (isinstance(value, int | float) and abs(value) < bound):
                raise OptstatError(f"the constant {name} must be a finite number, not {value!r}")
        files = [defs] if isinstance(defs, str | os.PathLike) else defs
        definitions = [definition for file in files for definition in load_definitions(Path(file), dialect)]
        defined = {definition.name for definition in definitions if definition.source}
        named = [name for name, text in formulas.items() if name == text and name in defined]
        expressions = {
            name: Definition(
                name,
                Source(
                    text,
                    f"formula {name[:_LONGEST_NAME_IN_MESSAGES]}" if name != text else "formula",
                    dialect,
                ),
            )
            for name, text in formulas.items()
            if name not in named
        }
        for name, definition in expressions.items():
            if isinstance(definition.tree, FormulaError):
                raise definition.tree
            check_column_name(name)
        return cls(expressions, named, definitions, constants, arch, estimate)

    def planners(self, run: Run) -> tuple[list[Planner], dict[str, Definition], list[str]]:
        """Return what is needed to compute the formulas on a Run: (planners, definitions, warnings).

        `planners` has one Planner for each of the Run's tables, starting with the tables that have metrics. A
        Planner works out how to compute a formula from its table's columns. `definitions` holds, by name, the
        definitions from YAML files that apply to the Run's GPU. `warnings` are messages for the user, such as
        that a name is defined twice.
        """
        recorded = meta_of(run).arch
        arch = self.arch.lower().partition(":")[0] if self.arch else recorded
        chosen, repeated = for_architecture(self.definitions, arch)
        warnings = []
        if repeated:
            warnings.append(f"defined twice, and the first counts: {some_of(dict.fromkeys(repeated))}")
        if recorded not in (None, arch):
            warnings.append(f"recorded on {recorded}, but taken as {arch}")
        if hidden := [name for name in self.constants if name in run.registry]:
            warnings.append(f"the constant {some_of(hidden)} hides a metric of that name")
        device = {
            name: value for name, value in meta_of(run).constants.items() if type(value) in (int, float)
        }
        scope = Scope(self.expressions, self.constants, device, _SIZES | chosen, arch, self.may_estimate)
        tables = sorted(run.tables.values(), key=lambda table: not metrics_of(table, run.registry))
        return [Planner(run, table, scope) for table in tables], chosen, warnings

    def apply(self, run: Run) -> Derivation:
        """Compute the formulas on a Run, and return a Derivation, which holds the Run with the new metrics.

        A formula that cannot be computed does not raise. The new Run's `absent` gives the reason. If the user
        asked for that formula by name, its error is also in the Derivation's `errors`.
        """
        self._check_names_are_free(run)
        if not run.tables:
            raise OptstatError(f"{run.name}: has no table to derive from")
        planners, chosen, warnings = self.planners(run)
        for name in self.named:
            if name not in chosen or not chosen[name].source:
                raise OptstatError(f"{run.name}: the definitions have no formula {name} for this GPU")
        is_everything = not self.expressions and not self.named
        if is_everything:
            wanted = [definition for definition in chosen.values() if definition.source]
        else:
            wanted = [*self.expressions.values(), *(chosen[name] for name in self.named)]
        builder = DerivedRunBuilder(run)
        for planner in planners:
            builder.add_table(planner, wanted, is_first=planner is planners[0])
        failures = {
            definition.name: builder.failures[definition.name]
            for definition in wanted
            if definition.name not in builder.available
        }
        if is_everything:
            broken = (
                error for error in failures.values() if not error.lacking and error.kind != "unsupported"
            )
            warnings += [f"{error.origin}: {error.cause}" for error in broken]
        warnings += self._unused_constants(builder.available, planners)
        derived = builder.build(warnings, {name: _reason(error) for name, error in failures.items()})
        return Derivation(derived, builder.results, builder.inputs, {} if is_everything else failures)

    def _check_names_are_free(self, run: Run) -> None:
        """Raise if one of the user's formulas has the name of a column that the Run already has.

        A column that an earlier formula produced may be replaced, and does not raise.
        """
        earlier = meta_of(run).formulas
        for name in self.expressions:
            for table in run.tables.values():
                if is_label(name, table) or (name in table.columns and name not in earlier):
                    raise OptstatError(
                        f"{run.name}: already has a column '{name}'; give the formula another name"
                    )

    def _unused_constants(self, results: Collection[str], planners: Sequence[Planner]) -> list[str]:
        """Return a warning for each constant given by the user that none of the `planners` used.

        `results` names the formulas that were computed. A constant of such a name counts as used, since it
        overrides that formula.
        """
        used = {*amd.UNIT_CONSTANTS, *results}.union(*(planner.used_constants for planner in planners))
        known = (*amd.PROPERTIES, *amd.SIZES, *used)
        unused = (name for name in self.constants if name not in used and not name.endswith("_UNITS"))
        return [f"no formula uses the constant {name}{suggestion(name, known)}" for name in unused]


def _reason(error: FormulaError) -> str:
    """Return a short text that says why a formula failed with this error, such as `lacks A, B`."""
    return f"lacks {', '.join(error.lacking)}" if error.kind == "missing_input" else error.cause
