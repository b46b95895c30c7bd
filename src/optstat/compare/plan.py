"""Hold what a diff is asked to compare and gate, and work out what must be read or measured for that.

A plan is made before anything is read or compiled, so this module imports nothing heavy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from optstat.compare.gate.rules import Rule, names_metric
from optstat.formats.reading.options import ReadOptions
from optstat.model.catalog import CODE_SIZE, COMPILE_RESOURCE_METRICS, EVERY_TABLE, MIN_EFFECT, TABLES

if TYPE_CHECKING:
    from optstat.model.run import Run


@dataclass(frozen=True, kw_only=True)
class DiffPlan:
    """A DiffPlan holds the options of one diff: what to compare, how to judge it, and the gate's rules.

    The first eight fields are the arguments of `diff`. `explains_size` says that the change in code size will
    be grouped by its causes, as --why does.
    """

    tables: Sequence[str] = ()
    metrics: Sequence[str] = ()
    match: str | None = None
    by: Sequence[str] = ()
    min_effect: float = MIN_EFFECT
    weight: "Run | None" = None
    renames: bool = True
    pair: Mapping[str, str] | None = None
    rules: Sequence[Rule] = ()
    explains_size: bool = False

    @property
    def named_metrics(self) -> list[str]:
        """Return the metric names or patterns that the user gave in --metric and in the pass/fail rules."""
        return [*self.metrics, *(rule.metric for rule in self.rules)]

    @property
    def required_metrics(self) -> list[str]:
        """Return name patterns for the metrics that must be compared even if the user did not select them.

        These are the metrics in the pass/fail rules and, if --why is to explain a change in size, the
        functions' code size.
        """
        required = [rule.metric for rule in self.rules]
        if self.explains_size:
            required += [f"{name}.{CODE_SIZE}" for name, traits in TABLES.items() if traits.holds_functions]
        return required

    def widened(self, options: ReadOptions) -> ReadOptions:
        """Return `options` changed so that reading an input yields all the data that this plan needs.

        The result asks for the metrics that the user selected or set limits on. It also asks for further
        tables if those limits, or the explanation of size changes (--why), may need them.
        """
        tables = options.tables
        # The gated metrics may be in another table than the chosen ones, or in one that is built on request.
        on_request = tuple(f"{name}." for name, traits in TABLES.items() if traits.is_on_request)
        if any(tables or pattern.startswith(on_request) for pattern in self.required_metrics):
            tables = [*tables, EVERY_TABLE]
        elif any(name in tables for name, traits in TABLES.items() if traits.breakdown):
            tables = [*tables, EVERY_TABLE]  # The table of functions leads to the code that shows inlining.
        return replace(options, metrics=self.named_metrics, tables=tables)

    @property
    def needs_fresh_compiles(self) -> bool:
        """Return whether the user asked for compile time or memory, which rules out cached compiles."""
        patterns = [part.strip() for names in self.named_metrics for part in names.split(",")]
        return any(
            names_metric(pattern, table, metric)
            for table, traits in TABLES.items()
            if traits.holds_modules
            for metric in COMPILE_RESOURCE_METRICS
            for pattern in patterns
        )
