"""Bind the names of formulas to one table, and check their shapes, before anything is computed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from optstat.formats.counters.amd_devices import block_of
from optstat.formulas import amd
from optstat.formulas.definitions import Definition
from optstat.formulas.steps import Steps, check_words
from optstat.formulas.summed_counters import SummedUnits, Term, summed_blocks
from optstat.formulas.tree import (
    Accumulate,
    Binary,
    FormulaError,
    Node,
    Number,
    Reduce,
    Reference,
    Select,
    Source,
    Span,
    bottom_up,
    children,
)
from optstat.model.errors import suggestion
from optstat.model.query.flat_views import metrics_of
from optstat.model.run import Run
from optstat.model.table import Table

Outcome = Term | FormulaError


@dataclass(frozen=True)
class Scope:
    """Names, apart from the table's metrics. Those come after `own` and `given`, and before the rest."""

    own: Mapping[str, Definition]
    given: Mapping[str, float]
    device: Mapping[str, float]
    definitions: Mapping[str, Definition]
    arch: str | None
    may_estimate: bool


class Planner:
    """`terms` has the outcome of each node that was planned, and `remarks` where a leaf's value is from."""

    def __init__(self, run: Run, table: Table, scope: Scope) -> None:
        self.run, self.table, self._scope = run, table, scope
        # What an earlier derive stored is computed afresh, since its definition may have changed.
        again = {*scope.own, *(n for n in run.meta.get("formulas") or () if n in scope.definitions)}
        self.metrics = {m.name: m for m in metrics_of(table, run.registry) if m.name not in again}
        self.terms: dict[Node, Outcome] = {}
        self.remarks: dict[Node, str] = {}
        self.used_constants: set[str] = set()
        self._constants = {**scope.device, **scope.given}
        self._steps = Steps()
        self._units = SummedUnits(self._steps, self._constants, scope.arch, scope.may_estimate)
        self._summed = summed_blocks(run)
        self._dimensions = tuple(dict.fromkeys(name for m in self.metrics.values() for name in m.dims))
        self._planned: dict[str, Outcome] = {}
        self._cycles: dict[str, list[str]] = {}

    def formula_of(self, name: str) -> Definition | None:
        """None unless the name stands for a formula here."""
        if name in self._scope.own:
            return self._scope.own[name]
        found = self._scope.definitions.get(name)
        is_hidden = name in self.metrics or name in self._constants
        return found if found and found.source and not is_hidden else None

    def plan(self, definition: Definition) -> Outcome:
        """Depth first and without recursion: a chain of definitions may be long."""
        if definition.name in self._constants and definition.name not in self._scope.own:
            assert definition.source
            return Term(self._steps.number(self._constants[definition.name], definition.source, (0, 1)))
        path = (
            {}
            if definition.name in self._planned
            else {definition.name: (definition, self._needs(definition))}
        )
        while path:
            current, needs = path[next(reversed(path))]
            if (needed := next(needs, None)) is None:
                self._planned[current.name] = self._plan_tree(current)
                del path[current.name]
            elif needed.name in path:
                names = list(path)
                self._cycles[needed.name] = [*names[names.index(needed.name) :], needed.name]
            elif needed.name not in self._planned:
                path[needed.name] = needed, self._needs(needed)
        return self._planned[definition.name]

    def _needs(self, definition: Definition) -> Iterator[Definition]:
        if not isinstance(definition.tree, FormulaError):
            yield from filter(None, map(self.formula_of, _names(definition.tree)))

    def _plan_tree(self, definition: Definition) -> Outcome:
        root, source = definition.tree, definition.source
        if isinstance(root, FormulaError):
            return root
        assert source
        totals = _read_as_totals(root)
        for node in bottom_up(root):
            try:
                self.terms[node] = self._plan_node(node, source, totals)
            except FormulaError as error:
                self.terms[node] = error
        outcome = self.terms[root]
        if source.dialect == "amd" and isinstance(outcome, Term):
            target = self.formula_of(root.name) if isinstance(root, Reference) else None
            if target and not isinstance(target.tree, FormulaError) and amd.is_lost_in_an_alias(target.tree):
                outcome = outcome.noting(
                    f"rocprofv3 loses part of {target.name} in a formula that only names it"
                )
            if amd.erases_indexes(outcome.step):
                outcome = outcome.noting("rocprofv3 erases the indexes of a select of several")
        return outcome

    def _plan_node(self, node: Node, source: Source, totals: set[str]) -> Term:
        if isinstance(node, Reduce | Select):
            check_words(node, self._dimensions, source)
        if isinstance(node, Reduce) and (stored := self._stored_reduction(node, source, totals)):
            return stored
        outcomes = [self.terms[child] for child in children(node)]
        if errors := [outcome for outcome in outcomes if isinstance(outcome, FormulaError)]:
            raise _worst(errors)
        operands = [outcome for outcome in outcomes if isinstance(outcome, Term)]
        match node:
            case Number(span, value):
                term = Term(self._steps.number(value, source, span))
            case Reference(span, name):
                term = self._named(node, name, source, span)
            case Accumulate():
                term = self._accumulated(node, source)
            case Binary():
                term = self._units.binary(operands[0], operands[1], source, node)
            case Reduce():
                term = self._units.reduce(operands[0], source, node)
            case Select():
                term = self._units.select(operands[0], source, node)
        if source.dialect != "amd":
            return term
        differences = amd.departures(node, source.text[slice(*node.span)], [o.step for o in operands])
        return term.noting(*(f"rocprofv3 {difference}" for difference in differences))

    def _named(self, node: Node, name: str, source: Source, span: Span) -> Term:
        if self.formula_of(name):
            if source.origin == "formula" and source.text == name:  # a name alone, and no definition
                raise self._lack(name, source, span)
            if name not in self._planned:
                raise source.error("cycle", f"a cycle: {' -> '.join(self._cycles[name])}", span)
            if isinstance(outcome := self._planned[name], FormulaError):
                raise outcome
            return outcome
        metric = name if name in self.metrics else name.removeprefix(f"{self.table.name}.")
        if name in self._scope.given or (name in self._constants and metric not in self.metrics):
            self.used_constants.add(name)
            self.remarks[node] = "--const" if name in self._scope.given else "of the device"
            term = Term(self._steps.number(self._constants[name], source, span))
            is_unknown = source.dialect == "amd" and name.islower() and name not in amd.PROPERTIES
            return term.noting(*[f"rocprofv3 has 0, or no value, for {name}"] * is_unknown)
        if metric in self.metrics:
            return self._metric(node, metric, source, span)
        if f"{name}_sum" in self.metrics:
            self.remarks[node] = f"stored as {name}_sum"
            return self._units.total(
                self._steps.metric(self.metrics[f"{name}_sum"], source, span), name, block_of(name)
            )
        raise self._lack(name, source, span)

    def _metric(self, node: Node, name: str, source: Source, span: Span) -> Term:
        step = self._steps.metric(self.metrics[name], source, span)
        term = self._units.total(step, name, self._summed[name]) if name in self._summed else Term(step)
        is_renamed = name != source.text[slice(*span)].strip("`")
        self.remarks[node] = (f"stored as {name}" if is_renamed else "stored") + ", summed over units" * bool(
            term.summed
        )
        return replace(term, is_estimate=self.metrics[name].estimated)

    def _stored_reduction(self, node: Reduce, source: Source, totals: set[str]) -> Term | None:
        """`X_sum` for `reduce(X,sum)`. Where X is there by channel too, the two are from different passes."""
        if node.dimensions or not isinstance(node.operand, Reference):
            return None
        name = node.operand.name
        stored = f"{name}_{node.operation.text}"
        is_shadowed = name in self._scope.own or name in self._scope.given
        if stored not in self.metrics or self.metrics[stored].dims or is_shadowed:
            return None
        if name not in self.metrics or (name in self._summed and node.operation.text != "sum"):
            return self._metric(node, stored, source, node.span)
        if self.metrics[name].dims and name in totals and "units_summed" in self.run.meta:
            note = f"took the stored {stored}; the channels of {name}, from another pass, may differ"
            return self._metric(node, stored, source, node.span).noting(note)
        return None

    def _accumulated(self, node: Accumulate, source: Source) -> Term:
        name, known = node.counter.text, self._scope.definitions.get(node.counter.text)
        if node.mode == "NONE":
            return self._named(node, name, source, node.counter.span)
        block = known.block if known else self._summed.get(name)
        if self.formula_of(name) or block not in (None, "SQ"):
            what = f"of {block}" if block else "a formula"
            cause = f"accumulate needs a hardware counter of the block SQ, and {name} is {what}"
            raise source.error("accumulate_not_sq", cause, node.counter.span)
        call = f"accumulate({name},{node.mode})"
        for stored in self.metrics:
            defined = self._scope.definitions.get(stored)
            text = defined.source.text if defined and defined.source else stored
            is_usual = node.mode == "HIGH_RES" and not defined and stored == f"{name}_ACCUM"
            if is_usual or "".join(text.split()) == call:
                return self._metric(node, stored, source, node.span)
        cause = f"missing input: {call} is added up by the hardware, and was not collected"
        raise source.error("missing_input", cause, node.span, [call])

    def _lack(self, name: str, source: Source, span: Span) -> FormulaError:
        kind, cause = "missing_input", f"missing input: {name}"
        if homes := [table.name for table in self.run.tables.values() if name in table.columns]:
            is_text = name not in self.run.registry.metrics
            cause += (
                " is text, and no number"
                if is_text
                else f" is in the table {homes[0]}, and not in {self.table.name}"
            )
        elif name in self._scope.definitions or name in self.run.registry or name in self.run.absent:
            cause += f" was not collected{f' ({why})' if (why := self.run.absent.get(name)) else ''}"
        elif name in amd.PROPERTIES:
            cause += (
                f" is a property of the GPU; put agent_info.csv beside the dump, or pass --const {name}=N"
            )
        else:
            known = (
                *self._scope.definitions,
                *self._constants,
                *(self._scope.own.keys() - {name}),
                *self.metrics,
            )
            longer = (n for n in self.metrics if n.startswith(name) and source.text.startswith(n, span[0]))
            hint = (
                f"; did you mean `{whole}`, in backquotes?"
                if (whole := max(longer, key=len, default=""))
                else ""
            )
            kind, cause = "unknown_name", f"unknown name '{name}'{hint or suggestion(name, known)}"
        return source.error(kind, cause, span, [name])


def _names(root: Node) -> Iterator[str]:
    for node in bottom_up(root):
        if isinstance(node, Reference):
            yield node.name
        elif isinstance(node, Accumulate) and node.mode == "NONE":
            yield node.counter.text


def _read_as_totals(root: Node) -> set[str]:
    """The names that a formula only sums, and sets against another. One alone asks for its channels."""
    uses = Counter(_names(root))
    sums = Counter(
        node.operand.name
        for node in bottom_up(root)
        if isinstance(node, Reduce) and isinstance(node.operand, Reference)
        if node.operation.text == "sum" and not node.dimensions
    )
    return {name for name in sums if len(uses) > 1 and sums[name] == uses[name] and f"{name}_sum" not in uses}


def _worst(errors: list[FormulaError]) -> FormulaError:
    """A fault of the formula comes first, then all that it lacks, then what the dump has lost."""
    first = min(errors, key=lambda error: 1 if error.lacking else 2 if error.kind == "unsupported" else 0)
    lacking = dict.fromkeys(name for error in errors for name in error.lacking)
    return (
        FormulaError(first.kind, first.origin, first.cause, first._excerpt, list(lacking))
        if first.lacking
        else first
    )
