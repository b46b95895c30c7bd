"""Bind the names in formulas to one table, and check their dimensions, before anything is computed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from optstat.formats.reading.amd_devices import block_of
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
    TextRange,
    bottom_up,
    children,
)
from optstat.model.errors import suggestion
from optstat.model.meta import meta_of
from optstat.model.query.flat_views import metrics_of
from optstat.model.run import Run
from optstat.model.table import Table

TermOrError = Term | FormulaError


@dataclass(frozen=True)
class Scope:
    """A Scope holds what a name in a formula may stand for, apart from the table's metrics.

    A name is looked up in this order: the `expressions` of `-e`, the constants `given` by `--const`, the
    table's metrics, the constants of the `device`, and the `definitions` from files. `arch` is the GPU's
    architecture, and `may_estimate` is `--estimate`.
    """

    expressions: Mapping[str, Definition]
    given: Mapping[str, float]
    device: Mapping[str, float]
    definitions: Mapping[str, Definition]
    arch: str | None
    may_estimate: bool


class Planner:
    """A Planner turns formulas into the steps that compute them on one table of a Run.

    `metrics` holds the table's metrics that formulas may read. `terms` has the term or the error of each node
    that was planned, and `remarks` says where a leaf's value comes from.
    """

    def __init__(self, run: Run, table: Table, scope: Scope) -> None:
        self.run = run
        self.table = table
        self._scope = scope
        # What an earlier derive stored is computed afresh, since its definition may have changed.
        redefined = {*scope.expressions, *(meta_of(run).formulas.keys() & scope.definitions.keys())}
        self.metrics = {
            metric.name: metric for metric in metrics_of(table, run.registry) if metric.name not in redefined
        }
        self.terms: dict[Node, TermOrError] = {}
        self.remarks: dict[Node, str] = {}
        self.used_constants: set[str] = set()
        self._constants = {**scope.device, **scope.given}
        self._steps = Steps()
        self._units = SummedUnits(self._steps, self._constants, scope.arch, scope.may_estimate)
        self._summed = summed_blocks(run)
        self._dimensions = tuple(
            dict.fromkeys(name for metric in self.metrics.values() for name in metric.dims)
        )
        self._planned: dict[str, TermOrError] = {}
        self._cycles: dict[str, list[str]] = {}

    def formula_of(self, name: str) -> Definition | None:
        """Return the definition of the formula called `name`, or None if there is no such formula.

        Also return None if the formula comes from a YAML file, and a constant or one of the table's metrics
        has the same name. The constant or metric takes precedence then.
        """
        if name in self._scope.expressions:
            return self._scope.expressions[name]
        definition = self._scope.definitions.get(name)
        is_hidden = name in self.metrics or name in self._constants
        return definition if definition and definition.source and not is_hidden else None

    def plan(self, definition: Definition) -> TermOrError:
        """Work out how to compute a formula on the planner's table, and return that plan as a Term.

        If it cannot be computed, the FormulaError is returned instead of raised. The formulas that it refers
        to are planned first, and each only once.
        """
        if definition.name in self._constants and definition.name not in self._scope.expressions:
            assert definition.source
            return Term(self._steps.number(self._constants[definition.name], definition.source, (0, 1)))
        if definition.name in self._planned:
            return self._planned[definition.name]
        # The walk is depth first and does not recurse, because a chain of definitions may be long.
        path = {definition.name: (definition, self._needs(definition))}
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
        """Yield the other formulas that a definition refers to directly."""
        if not isinstance(definition.tree, FormulaError):
            yield from filter(None, map(self.formula_of, _names(definition.tree)))

    def _plan_tree(self, definition: Definition) -> TermOrError:
        """Return the plan (a Term) for computing one formula, or the error that prevents it, without raising.

        The other formulas that it refers to must have been planned already. The outcome for each node of its
        syntax tree is recorded in `self.terms`.
        """
        root = definition.tree
        source = definition.source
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
        """Return the plan (a Term) for computing one syntax tree node of the formula `source`.

        Raise a FormulaError if the node cannot be computed. Its children must have been planned already.
        `totals` names the counters X for which `reduce(X,sum)` may read the table's metric `X_sum` instead of
        adding up X.
        """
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
        differences = amd.departures(
            node, source.text[slice(*node.span)], [operand.step for operand in operands]
        )
        return term.noting(*(f"rocprofv3 {difference}" for difference in differences))

    def _named(self, node: Node, name: str, source: Source, span: TextRange) -> Term:
        """Look up a `name` in the formula `source`, and return the plan (a Term) for getting its value.

        The name may be that of another formula, a constant or a metric. For a constant or a metric, a note on
        the value's origin is saved in `self.remarks[node]`. `span` is the name's place in `source`, for error
        messages.

        Raise if the name is unknown, or if it names a formula that is circular or cannot be computed.
        """
        if self.formula_of(name):
            if self._is_undefined_request(name, source):
                raise self._missing(name, source, span)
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
            return term.noting(f"rocprofv3 has 0, or no value, for {name}") if is_unknown else term
        if metric in self.metrics:
            return self._metric(node, metric, source, span)
        if f"{name}_sum" in self.metrics:
            self.remarks[node] = f"stored as {name}_sum"
            return self._units.total(
                self._steps.metric(self.metrics[f"{name}_sum"], source, span), name, block_of(name)
            )
        raise self._missing(name, source, span)

    def _is_undefined_request(self, name: str, source: Source) -> bool:
        """Return whether `source` is the user's formula `NAME = NAME`, where NAME is `name`.

        That formula results when the user passes `-e NAME` to ask for a predefined formula, but no file
        defines NAME. The caller then reports an unknown name instead of a circular definition.
        """
        asked = self._scope.expressions.get(name)
        return asked is not None and asked.source is source and source.text == name

    def _metric(self, node: Node, name: str, source: Source, span: TextRange) -> Term:
        """Return the plan (a Term) for reading the table's metric `name`, written at `span` in `source`.

        A note on where the value comes from, such as "stored as X_sum", is put in `self.remarks` under
        `node`.
        """
        step = self._steps.metric(self.metrics[name], source, span)
        term = self._units.total(step, name, self._summed[name]) if name in self._summed else Term(step)
        is_renamed = name != source.text[slice(*span)].strip("`")
        remark = f"stored as {name}" if is_renamed else "stored"
        self.remarks[node] = f"{remark}, summed over units" if term.summed else remark
        return replace(term, is_estimate=self.metrics[name].estimated)

    def _stored_reduction(self, node: Reduce, source: Source, totals: set[str]) -> Term | None:
        """Try to answer a call such as `reduce(X,sum)` by reading a ready-made metric such as `X_sum`.

        `node` is the call, in the formula `source`. Return the plan (a Term) for reading the ready-made
        metric, or None if the caller must compute the call from X. The result is always None if the table
        lacks that metric, if the call names dimensions, or if X is an expression or is defined by the user.

        Otherwise the ready-made metric is used in exactly three cases:

        - The table lacks X.
        - The table has only the total of X over a GPU's units, and the call asks for min, max or mean.
        - A GPU profiler recorded X for each unit, and the caller allows the shortcut by having X in `totals`.
        """
        if node.dimensions or not isinstance(node.operand, Reference):
            return None
        name = node.operand.name
        stored = f"{name}_{node.operation.text}"
        is_shadowed = name in self._scope.expressions or name in self._scope.given
        if stored not in self.metrics or self.metrics[stored].dims or is_shadowed:
            return None
        if name not in self.metrics or (name in self._summed and node.operation.text != "sum"):
            return self._metric(node, stored, source, node.span)
        if self.metrics[name].dims and name in totals and meta_of(self.run).units_summed is not None:
            note = f"took the stored {stored}; the channels of {name}, from another pass, may differ"
            return self._metric(node, stored, source, node.span).noting(note)
        return None

    def _accumulated(self, node: Accumulate, source: Source) -> Term:
        """Return the plan (a Term) for getting the value of the call `accumulate(X,MODE)` in a formula.

        The call stands for a sum of the counter X over time, which only the GPU can compute while it is
        profiled. So the plan reads the table's metric that holds this sum. Raise if there is no such metric,
        or if X is not a counter that the GPU can accumulate. If MODE is `NONE`, the plan simply reads X.
        """
        name = node.counter.text
        known = self._scope.definitions.get(name)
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

    def _missing(self, name: str, source: Source, span: TextRange) -> FormulaError:
        """Return the error for a name that has no value in this table, with the reason where it is known."""
        tables = [table.name for table in self.run.tables.values() if name in table.columns]
        if tables and name not in self.run.registry.metrics:
            problem = "is text, and no number"
        elif tables:
            problem = f"is in the table {tables[0]}, and not in {self.table.name}"
        elif name in self._scope.definitions or name in self.run.registry or name in self.run.absent:
            why = self.run.absent.get(name)
            problem = f"was not collected ({why})" if why else "was not collected"
        elif name in amd.PROPERTIES:
            problem = (
                f"is a property of the GPU; put agent_info.csv beside the dump, or pass --const {name}=N"
            )
        else:
            cause = f"unknown name '{name}'{self._hint(name, source, span)}"
            return source.error("unknown_name", cause, span, [name])
        return source.error("missing_input", f"missing input: {name} {problem}", span, [name])

    def _hint(self, name: str, source: Source, span: TextRange) -> str:
        """Return a hint such as `; did you mean 'x'?` for an unknown `name`, or "" if no name is close.

        `span` is the name's place in the formula `source`. The name may be just the start of a metric's name
        that needs quoting: `size.text` may have been read as `size`. The hint then says to put the full name
        in backquotes.
        """
        longer = [
            metric
            for metric in self.metrics
            if metric.startswith(name) and source.text.startswith(metric, span[0])
        ]
        if longer:
            return f"; did you mean `{max(longer, key=len)}`, in backquotes?"
        others = self._scope.expressions.keys() - {name}
        return suggestion(name, (*self._scope.definitions, *self._constants, *others, *self.metrics))


def _names(root: Node) -> Iterator[str]:
    """Yield the name of each metric, constant or formula that a tree reads, as often as it occurs."""
    for node in bottom_up(root):
        if isinstance(node, Reference):
            yield node.name
        elif isinstance(node, Accumulate) and node.mode == "NONE":
            yield node.counter.text


def _read_as_totals(root: Node) -> set[str]:
    """Return the names X for which a formula's `reduce(X,sum)` may be replaced by a recorded total, `X_sum`.

    `root` is the formula's syntax tree. X qualifies if it occurs only as `reduce(X,sum)`, and the formula
    does not mention `X_sum` itself. For example, `reduce(A,sum)/B` gives {"A"}.

    Return an empty set if the formula mentions only one name, as `reduce(A,sum)` does. Such a formula is
    taken as an explicit request to add up A.
    """
    uses = Counter(_names(root))
    sums = Counter(
        node.operand.name
        for node in bottom_up(root)
        if isinstance(node, Reduce) and isinstance(node.operand, Reference)
        if node.operation.text == "sum" and not node.dimensions
    )
    return {name for name in sums if len(uses) > 1 and sums[name] == uses[name] and f"{name}_sum" not in uses}


def _worst(errors: list[FormulaError]) -> FormulaError:
    """Choose which of several errors in a formula to show to the user, and return it.

    The first choice is a mistake in the formula itself. The second is an error about a missing input, which
    is returned with the missing inputs of all the `errors` listed in it. The last choice is an error which
    says that the profiler's data is not detailed enough.
    """

    def rank(error: FormulaError) -> int:
        if error.lacking:
            return 1
        return 2 if error.kind == "unsupported" else 0

    first = min(errors, key=rank)
    if not first.lacking:
        return first
    lacking = dict.fromkeys(name for error in errors for name in error.lacking)
    return FormulaError(first.kind, first.origin, first.cause, first._excerpt, list(lacking))
