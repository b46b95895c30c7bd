"""Cut derived Runs down to what `optstat derive` prints."""

from collections.abc import Sequence
from dataclasses import replace

from optstat.formulas.deriving import Derivation
from optstat.model.errors import OptstatError
from optstat.model.query.selection import Selection
from optstat.model.registry import Registry
from optstat.model.run import Run


def shown_results(derivations: Sequence[Derivation], selection: Selection, *, with_inputs: bool) -> list[Run]:
    """Return the Run of each derivation, cut down to what `optstat derive` should print.

    `selection` chooses the tables, rows and metrics. If it names no metric, the metrics that the formulas
    computed are kept and, if `with_inputs` is set, also those that the formulas read.
    """
    for table in selection.tables:
        has_results = any(table in derivation.results for derivation in derivations)
        if table in derivations[0].run.tables and not has_results:
            raise OptstatError(f"--table {table}: no formula has all its inputs in this table")
    if selection.metrics:
        return [selection.apply(derivation.run) for derivation in derivations]
    return [selection.apply(_only_results(derivation, with_inputs=with_inputs)) for derivation in derivations]


def _only_results(derivation: Derivation, *, with_inputs: bool) -> Run:
    """Return the derivation's Run, reduced to the metrics that its formulas computed.

    If `with_inputs` is set, the metrics that the formulas read are kept too. Tables in which nothing was
    computed are dropped.
    """
    run = derivation.run
    tables = {}
    for name, results in derivation.results.items():
        kept = {*results, *derivation.inputs[name]} if with_inputs else set(results)
        tables[name] = run.tables[name].without(run.registry.metrics.keys() - kept)
    used = {column for table in tables.values() for column in table.columns}
    registry = Registry(column for name, column in run.registry.items() if name in used)
    return replace(run, tables=tables, registry=registry)
