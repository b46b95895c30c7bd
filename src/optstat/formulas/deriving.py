"""Add derived metrics to a Run."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from optstat.formulas import amd
from optstat.formulas.definitions import Definition, for_architecture, load_definitions
from optstat.formulas.planning import Planner, Scope
from optstat.formulas.results import Part, Results, extended
from optstat.formulas.summed_counters import Term, summed_blocks
from optstat.formulas.tree import Dialect, FormulaError, Source
from optstat.model.columns import Metric, check_column_name
from optstat.model.errors import OptstatError, suggestion, unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.flat_views import metrics_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.text.wording import some_of

File = str | os.PathLike[str]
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
    """The Run with a metric for each formula. The options are those of `optstat derive`.

    Without `formulas`, all of `defs` that the Run allows; `absent` then says what the others lack.
    """
    derivation = Formulas.of(formulas or {}, defs, constants or {}, arch, dialect, estimate).apply(run)
    for error in derivation.errors.values():
        raise error
    return derivation.run


@dataclass(frozen=True)
class Derivation:
    """`results` and `inputs` name metrics by table; the inputs are those that fit beside the results.

    `errors` are those of the formulas that were asked for by name.
    """

    run: Run
    results: dict[str, list[str]]
    inputs: dict[str, list[str]]
    errors: dict[str, FormulaError]


@dataclass(frozen=True)
class Formulas:
    """`named` are definitions that were asked for by name alone."""

    own: dict[str, Definition]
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
        """Reads the files and parses `formulas`, so that a fault shows before any input is read."""
        if dialect not in get_args(Dialect):
            raise unknown_name("dialect", dialect, get_args(Dialect))
        for name, value in constants.items():
            if not isinstance(value, int | float) or not abs(value) < (
                1e38 if isinstance(value, int) else math.inf
            ):
                raise OptstatError(f"the constant {name} must be a finite number, not {value!r}")
        files = [defs] if isinstance(defs, str | os.PathLike) else defs
        definitions = [found for file in files for found in load_definitions(Path(file), dialect)]
        defined = {definition.name for definition in definitions if definition.source}
        named = [name for name, text in formulas.items() if name == text and name in defined]
        own = {
            name: Definition(
                name, Source(text, f"formula {name[:40]}" if name != text else "formula", dialect)
            )
            for name, text in formulas.items()
            if name not in named
        }
        for name, definition in own.items():
            if isinstance(definition.tree, FormulaError):
                raise definition.tree
            check_column_name(name)
        return cls(own, named, definitions, constants, arch, estimate)

    def planners(self, run: Run) -> tuple[list[Planner], dict[str, Definition], list[str]]:
        """A planner for each table, the definitions for the Run's GPU, and warnings."""
        recorded = str(run.meta["arch"]) if run.meta.get("arch") else None
        arch = self.arch.lower().partition(":")[0] if self.arch else recorded
        chosen, repeated = for_architecture(self.definitions, arch)
        warnings = [f"defined twice, and the first counts: {some_of(dict.fromkeys(repeated))}"] * bool(
            repeated
        )
        warnings += [f"recorded on {recorded}, but taken as {arch}"] * (recorded not in (None, arch))
        if hidden := [name for name in self.constants if name in run.registry]:
            warnings.append(f"the constant {some_of(hidden)} hides a metric of that name")
        stated = run.meta.get("constants")
        device = (
            {n: v for n, v in stated.items() if type(v) in (int, float)} if isinstance(stated, dict) else {}
        )
        scope = Scope(self.own, self.constants, device, _SIZES | chosen, arch, self.may_estimate)
        tables = sorted(run.tables.values(), key=lambda table: not metrics_of(table, run.registry))
        return [Planner(run, table, scope) for table in tables], chosen, warnings

    def apply(self, run: Run) -> Derivation:
        earlier = set(run.meta.get("formulas") or ())
        for name in self.own:
            is_label = any(name in (*t.keys, *shape.dims) for t in run.tables.values() for shape in t.frames)
            if is_label or (name not in earlier and any(name in t.columns for t in run.tables.values())):
                raise OptstatError(
                    f"{run.name}: already has a column '{name}'; give the formula another name"
                )
        if not run.tables:
            raise OptstatError(f"{run.name}: has no table to derive from")
        planners, chosen, warnings = self.planners(run)
        for name in (name for name in self.named if name not in chosen or not chosen[name].source):
            raise OptstatError(f"{run.name}: the definitions have no formula {name} for this GPU")
        is_everything = not self.own and not self.named
        wanted = [*self.own.values(), *(chosen[name] for name in self.named)]
        wanted += [definition for definition in chosen.values() if definition.source and is_everything]
        gathered = _Gathered(run)
        for planner in planners:
            gathered.add_table(planner, wanted, is_first=planner is planners[0])
        failures = {d.name: gathered.failures[d.name] for d in wanted if d.name not in gathered.found}
        broken = [error for error in failures.values() if not error.lacking and error.kind != "unsupported"]
        warnings += [f"{error.origin}: {error.cause}" for error in broken if is_everything]
        used = {*amd.UNIT_CONSTANTS, *gathered.found}.union(*(planner.used_constants for planner in planners))
        known = (*amd.PROPERTIES, *amd.SIZES, *used)
        unused = (name for name in self.constants if name not in used and not name.endswith("_UNITS"))
        warnings += [f"no formula uses the constant {name}{suggestion(name, known)}" for name in unused]
        derived = gathered.run(warnings, {name: _reason(error) for name, error in failures.items()})
        return Derivation(derived, gathered.results, gathered.inputs, {} if is_everything else failures)


class _Gathered:
    """A formula is computed in every table that has its inputs."""

    def __init__(self, run: Run) -> None:
        self._run, self._tables = run, dict(run.tables)
        self._metrics: dict[str, Metric] = {}
        self._notes: dict[str, dict[str, None]] = {}
        self._meta: dict[str, Any] = {
            "one_capture": meta_of(run).one_capture,
            "units_summed": summed_blocks(run),
            "formula_inputs": dict(run.meta.get("formula_inputs") or {}),
        }
        self._texts: dict[str, str] = {}
        self.found: set[str] = set()
        self.failures: dict[str, FormulaError] = {}
        self.results: dict[str, list[str]] = {}
        self.inputs: dict[str, list[str]] = {}

    def add_table(self, planner: Planner, wanted: Sequence[Definition], *, is_first: bool) -> None:
        table, terms = planner.table, {}
        stored = [d.name for d in wanted if d.name in planner.metrics]
        for definition in (d for d in wanted if d.name not in planner.metrics):
            outcome = planner.plan(definition)
            if isinstance(outcome, FormulaError):
                self._fail(definition.name, outcome)
            elif outcome.step.inputs or is_first:
                terms[definition] = outcome
        results, parts, beside = Results(planner, (term.step for term in terms.values())), {}, []
        for definition, term in terms.items():
            try:
                _check_free(definition, planner)
                parts[definition.name], notes = results.parts(term.step)
            except FormulaError as error:
                self.failures[definition.name] = error
                continue
            if not notes and not any(part.numbers.count() for part in parts[definition.name]):
                notes = ["no row has all the inputs"]
            for note in (*sorted(term.notes), *notes):
                self._notes.setdefault(note, {})[definition.name] = None
            self._declare(definition, term, parts[definition.name], planner)
            sizes = {dimension: len(indexes) for dimension, indexes in term.step.dims.items()}
            beside += [n for n in sorted(term.step.inputs) if planner.metrics[n].dims == sizes]
        self._tables[table.name] = extended(table.without(parts), parts) if parts else table
        self.found |= {*stored, *parts}
        if stored or parts:
            self.results[table.name], self.inputs[table.name] = [*parts, *stored], beside

    def run(self, warnings: list[str], absent: dict[str, str]) -> Run:
        """What was asked for comes first in the registry, and so is the headline."""
        run = self._run
        meta = {
            **run.meta,
            **{name: names for name, names in self._meta.items() if names},
            "formulas": {**(run.meta.get("formulas") or {}), **self._texts},
            "absent": {name: why for name, why in run.absent.items() if name not in self.found} | absent,
            "warnings": [
                *run.warnings,
                *warnings,
                *(f"{some_of(names)}: {note}" for note, names in self._notes.items()),
            ],
        }
        others = (column for name, column in run.registry.items() if name not in self._metrics)
        return replace(
            run, meta=meta, registry=Registry([*self._metrics.values(), *others]), tables=self._tables
        )

    def _fail(self, name: str, error: FormulaError) -> None:
        """Of the tables, the one that comes closest explains it best."""
        if name not in self.failures or len(error.lacking) < len(self.failures[name].lacking):
            self.failures[name] = error

    def _declare(self, definition: Definition, term: Term, parts: list[Part], planner: Planner) -> None:
        name, inputs = definition.name, term.step.inputs
        assert definition.source
        self._texts[name] = definition.source.text.strip()
        is_whole = all(part.numbers.dtype.is_integer() for part in parts)
        fields: dict[str, Any] = {"aggregate": None}
        earlier = (self._run.meta.get("formulas") or {}).get(name)
        if earlier == self._texts[name] and (stored := self._run.registry.metrics.get(name)):
            fields = {"aggregate": stored.aggregate, "better": stored.better, "unit": stored.unit}
        elif earlier:
            note = "replaces a stored formula; other stored results that used it stay as they were"
            self._notes.setdefault(note, {})[name] = None
        fields |= definition.declared
        fields["description"] = fields.get("description") or self._texts[name]
        self._metrics[name] = Metric(
            name,
            type="integer"
            if is_whole and self._metrics.get(name, Metric(name)).type == "integer"
            else "float",
            dims={dimension: indexes[-1] + 1 for dimension, indexes in term.step.dims.items()},
            noisy=any(planner.metrics[input].noisy for input in inputs),
            estimated=term.is_estimate,
            of_build=any(planner.metrics[input].of_build for input in inputs),
            **fields,
        )
        self._meta["one_capture"] += [name] * (not inputs.isdisjoint(self._meta["one_capture"]))
        self._meta["formula_inputs"][name] = sorted(inputs)
        self._meta["units_summed"].pop(name, None)
        self._meta["units_summed"] |= {name: term.block} if term.summed else {}


def _check_free(definition: Definition, planner: Planner) -> None:
    table, name = planner.table, definition.name
    is_text = name in planner.run.registry and name not in planner.run.registry.metrics
    if is_text or any(name in (*table.keys, *shape.dims) for shape in table.frames):
        assert definition.source
        raise definition.source.error("taken", f"the input already has a column '{name}'", (0, 1))


def _reason(error: FormulaError) -> str:
    return f"lacks {', '.join(error.lacking)}" if error.kind == "missing_input" else error.cause
