"""Collect the results of formulas, table by table, into a Run with their declarations and their meta."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optstat.formulas.definitions import Definition
from optstat.formulas.planning import Planner
from optstat.formulas.results import Part, Results, extended
from optstat.formulas.summed_counters import Term, summed_blocks
from optstat.formulas.tree import FormulaError
from optstat.model.columns import Metric
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import some_of


class DerivedRunBuilder:
    """A DerivedRunBuilder computes formulas in every table of a Run that has their inputs.

    `available` names the formulas that some table computed or already stored, and `failures` has an error for
    each one that failed in some table. `results` and `inputs` are as in Derivation.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._tables = dict(run.tables)
        self._metrics: dict[str, Metric] = {}
        self._notes: dict[str, dict[str, None]] = {}  # Each warning lists the formulas that it is about.
        self._earlier_texts = meta_of(run).formulas
        self._one_capture = meta_of(run).one_capture
        self._one_process = meta_of(run).one_process
        self._exact_unless_varied = meta_of(run).exact_unless_varied
        self._units_summed = summed_blocks(run)
        self._formula_inputs = meta_of(run).formula_inputs
        self._texts: dict[str, str] = {}
        self.available: set[str] = set()
        self.failures: dict[str, FormulaError] = {}
        self.results: dict[str, list[str]] = {}
        self.inputs: dict[str, list[str]] = {}

    def add_table(self, planner: Planner, wanted: Sequence[Definition], *, is_first: bool) -> None:
        """Compute the `wanted` formulas on the planner's table, and record their results and failures.

        `is_first` is true for the first table that is added. A constant formula, which reads no metric, is
        computed only for that table, so that it does not appear in all of them.
        """
        table = planner.table
        stored = []
        terms = {}
        for definition in wanted:
            if definition.name in planner.metrics:
                stored.append(definition.name)
                continue
            outcome = planner.plan(definition)
            if isinstance(outcome, FormulaError):
                self._fail(definition.name, outcome)
            elif outcome.step.inputs or is_first:
                terms[definition] = outcome
        results = Results(planner, (term.step for term in terms.values()))
        parts = {}
        beside = []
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
            beside += [name for name in sorted(term.step.inputs) if planner.metrics[name].dims == sizes]
        self._tables[table.name] = extended(table.without(parts), parts) if parts else table
        self.available |= {*stored, *parts}
        if stored or parts:
            self.results[table.name] = [*parts, *stored]
            self.inputs[table.name] = beside

    def build(self, warnings: list[str], absent: dict[str, str]) -> Run:
        """Return a copy of the original Run that also has the metrics which the formulas computed.

        `warnings` are appended to the Run's warnings. `absent` maps the name of each formula that could not
        be computed to the reason, and is stored in the metadata. The new metrics are listed before the old
        ones, so that reports show them first.
        """
        run = self._run
        by_metric = {
            "one_capture": self._one_capture,
            "one_process": self._one_process,
            "exact_unless_varied": self._exact_unless_varied,
            "units_summed": self._units_summed,
            "formula_inputs": self._formula_inputs,
        }
        meta = {
            **run.meta,
            **{field: value for field, value in by_metric.items() if value},
            "formulas": self._earlier_texts | self._texts,
            "absent": {name: why for name, why in run.absent.items() if name not in self.available} | absent,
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
        """Record that the formula `name` failed with this error on one table.

        If it fails on several tables, the error that lists the fewest missing inputs is kept.
        """
        if name not in self.failures or len(error.lacking) < len(self.failures[name].lacking):
            self.failures[name] = error

    def _declare(self, definition: Definition, term: Term, parts: list[Part], planner: Planner) -> None:
        """Declare the new metric that a formula computed, and record the formula's text and inputs.

        `term` is the planned computation on the planner's table. `parts` holds the computed numbers, which
        decide whether the metric is of integers or floats. The metric inherits properties from its inputs:
        for example, it is noisy if any of them is.
        """
        name = definition.name
        inputs = [planner.metrics[input_name] for input_name in sorted(term.step.inputs)]
        assert definition.source
        self._texts[name] = definition.source.text.strip()
        is_whole = all(part.numbers.dtype.is_integer() for part in parts)
        if name in self._metrics and self._metrics[name].type == "float":
            is_whole = False  # The formula gave floats in another table.
        fields: dict[str, Any] = {"aggregate": None}
        earlier = self._earlier_texts.get(name)
        if earlier == self._texts[name] and (stored := self._run.registry.metrics.get(name)):
            fields = {"aggregate": stored.aggregate, "better": stored.better, "unit": stored.unit}
        elif earlier:
            note = "replaces a stored formula; other stored results that used it stay as they were"
            self._notes.setdefault(note, {})[name] = None
        fields |= definition.declared
        fields["description"] = fields.get("description") or self._texts[name]
        self._metrics[name] = Metric(
            name,
            type="integer" if is_whole else "float",
            dims={dimension: indexes[-1] + 1 for dimension, indexes in term.step.dims.items()},
            noisy=any(metric.noisy for metric in inputs),
            estimated=term.is_estimate,
            of_build=any(metric.of_build for metric in inputs),
            **fields,
        )
        if not term.step.inputs.isdisjoint(self._one_capture):
            self._one_capture.append(name)
        if not term.step.inputs.isdisjoint(self._one_process):
            self._one_process.append(name)
        noisy_inputs = {metric.name for metric in inputs if metric.noisy}
        if noisy_inputs and noisy_inputs.issubset(self._exact_unless_varied):
            self._exact_unless_varied.append(name)
        self._formula_inputs[name] = sorted(term.step.inputs)
        self._units_summed.pop(name, None)
        if term.summed:
            self._units_summed[name] = term.block


def _check_free(definition: Definition, planner: Planner) -> None:
    """Raise if the name of the formula `definition` is already used for something other than a metric.

    The name must differ from every text column of `planner.run`, and from every key column and dimension of
    `planner.table`.
    """
    name = definition.name
    is_text = name in planner.run.registry and name not in planner.run.registry.metrics
    if is_text or is_label(name, planner.table):
        assert definition.source
        raise definition.source.error("taken", f"the input already has a column '{name}'", (0, 1))


def is_label(name: str, table: Table) -> bool:
    """Return whether a name is that of one of the table's keys or dimensions."""
    return any(name in (*table.keys, *shape.dims) for shape in table.frames)
