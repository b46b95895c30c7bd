"""Work out what a reproducer is about: which module to compile, and which figure to keep."""

from dataclasses import dataclass

from optstat.causes.detect.function_rows import function_rows
from optstat.causes.lookup import find_row
from optstat.compare.comparison import Comparison, compares_ir
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.catalog import CODE_SIZE, COST_METRICS, FUNCTION_METRICS, INSTRUCTION_COUNT, MODULE_METRICS
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import meta_of

IR_SIZE = INSTRUCTION_COUNT  # the metric that stands for size in IR, which has no bytes


@dataclass(frozen=True)
class Subject:
    """A Subject is the figure whose gap a reproducer keeps. Each pair is for the base and the head."""

    modules: tuple[str, str]
    functions: tuple[str, str]  # symbols, which are empty if the whole module is meant
    metric: Metric
    cpu: str = ""  # the CPU that llvm-mca models, if the metric needs that
    is_for_timing: bool = False  # whether the user named a timed kernel, for which its module stands in

    @property
    def title(self) -> str:
        """The figure in words, such as `code_bytes of parse`."""
        return f"{self.metric.name} of {self.functions[1] or self.modules[1]}"


def subject_of(comparison: Comparison, name: str, metric: str | None) -> Subject:
    """Return the Subject for the row called `name`, or raise OptstatError if no single compile shows it.

    Without a `metric`, the size of the code is taken.
    """
    row = find_row(comparison, name)
    if row is None:
        raise OptstatError(f"--reproducer takes a function, a module or a kernel, and {name} is a metric")
    if row.state in OUT_BY_STATUS:
        raise OptstatError(f"--reproducer keeps a gap between two figures, and {name} failed or was skipped")
    if row.traits.holds_functions and "module" in row.pairing.keys:
        (function,) = function_rows(row.pairing, row.pair)
        modules, functions = function.modules, function.names
    elif row.module:
        modules, functions = (row.module, row.module), ("", "")
    else:
        raise OptstatError(
            f"--reproducer takes a function, a module or a kernel of versus, and {name} is a row of the table"
            f" {row.table}; name a function whose code changed"
        )
    default = IR_SIZE if compares_ir(comparison) else CODE_SIZE
    chosen = _exact_metric(comparison, metric or default, is_whole_module=not any(functions))
    cpu = (meta_of(comparison.internal.runs[1]).mca_cpu or "native") if chosen.name in COST_METRICS else ""
    return Subject(modules, functions, chosen, cpu, row.traits.holds_workloads and not metric)


def _exact_metric(comparison: Comparison, name: str, *, is_whole_module: bool) -> Metric:
    """Return the metric called `name`, or raise OptstatError if a compiler's output cannot show it."""
    known = FUNCTION_METRICS | (MODULE_METRICS if is_whole_module else {})
    compared = {each.metric.name: each.metric for each in comparison.internal.diffs} | known
    if name not in compared:
        raise unknown_name("metric", name, compared)
    if compared[name].noisy:
        raise OptstatError(
            f"--reproducer cannot keep a gap in {name}, since noise would lead a reducer astray;"
            f" name an exact metric of the code, such as {CODE_SIZE} or stack_ops"
        )
    if name not in known:
        owner = "a module, so name the module" if name in MODULE_METRICS else "something else"
        raise OptstatError(f"--reproducer takes a metric of the code, and {name} measures {owner}")
    return known[name]
