"""The standard tables with their traits, and the columns that optstat itself measures.

This is the only place where the name of a table or a metric decides how it behaves.
A table's first metric is its headline. `optstat metrics` and docs/metrics.md are made from this file.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from optstat.model.columns import Info, Metric
from optstat.model.histogram import CATEGORIES
from optstat.model.registry import Registry
from optstat.model.sketch_columns import SKETCH_COLUMNS
from optstat.model.traits import (
    Breakdown,
    Clock,
    Coverage,
    Matching,
    MetricTraits,
    Profile,
    Roofline,
    TableTraits,
    TimeChart,
)

STATUSES = ("ok", "failed", "timeout", "wrong_result", "skipped", "missing")
FAILURES = ("failed", "timeout", "wrong_result")
EVERY_TABLE = "*"  # asks a reader for those that are on request too
HOST, ON_HOST = (
    "host",
    " [host]",
)  # the device of an event on the CPU, and its mark where a kernel has its name
PLACES = ("device", "queue", "category")  # the info fields that say where a kernel ran
LIST_SEPARATOR = "; "  # joins the places of a kernel that ran in several
FEWEST_CONTROLS = 5  # rows of the same code that it takes to measure the noise of a single run
MIN_EFFECT = 0.02  # the smallest relative change of a noisy metric that counts, unless the user says

# Groups of metrics that are measured or shown together.
IR_HASH_SCHEME = "llvm-ir-1"  # the `hash_scheme` of a Run whose functions are LLVM IR
CODE_SIZE = "code_bytes"  # the metric that `--why` explains
KERNEL_TIME, COMPILE_TIME, PASS_TIME = "kernel_ns", "compile_ns", "pass_ns"  # the times that `explain` tells
RUN_TIME, SELF_TIME = "run_cpu_ns", "self_ns"  # of a workload, and of each function in it
FILE_SIZE, LOADED_SIZE, ZEROED_SIZE = "file_bytes", "loaded_bytes", "bss_bytes"
TEXT_SIZE, DATA_SIZE, EMBEDDED_DATA = "text_bytes", "data_bytes", "embedded_data_bytes"
UNDECODED_SIZE = "undecoded_bytes"
ARCHIVE = "[archive]"  # the module of an archive's own bytes, and of its skipped members
FIRMWARE_SIZES = {"flash_bytes": "flash", "ram_bytes": "RAM"}  # each with what people call the memory
INSTRUCTION_COUNT = "inst_count"
CODE_METRICS = (CODE_SIZE, INSTRUCTION_COUNT)
OP_METRICS = tuple(f"ops_{category}" for category in CATEGORIES)
OP_KIND_METRICS = ("vector_ops", "call_ops", "branch_ops", "stack_ops", "unknown_ops")
SPILL_METRICS = ("spill_store_bytes", "spill_load_bytes")
COST_METRICS = ("perf_score", "mca_rthroughput", "loop_stride")
COMPILE_RESOURCE_METRICS = ("compile_ns", "compile_cpu_ns", "peak_rss_bytes")
COMPILE_PHASE_METRICS = ("compile_ir_ns", "compile_pass_ns", "compile_jit_ns")
COMPILE_COUNT_METRICS = ("compile_ir_ops", "compile_ir_blocks", "compile_ir_values", "compile_pass_count")
HARDWARE_COUNTER_METRICS = ("instructions", "cycles")
PASS_EFFECT_METRICS = ("modified", "op_count_before", "op_count_after", "op_count_delta")
PASS_ALLOCATION_METRICS = ("alloc_count", "free_count", "alloc_bytes")

# What a row is called where a key says more than the table's noun does.
NOUNS_BY_SOLE_KEY = {name: name for name in ("module", "source", "namespace", "template")}
NOUNS_BY_KEY = {"context": "context"}

_size = partial(Metric, unit="bytes", better="lower")
_count = partial(Metric, unit="count", better="lower")
_time = partial(Metric, unit="ns", better="lower", noisy=True)


def _of_build(*metrics: Metric) -> tuple[Metric, ...]:
    return tuple(replace(metric, of_build=True) for metric in metrics)


_OUTCOME = (
    Info("status", f"One of {', '.join(STATUSES)}. A row that is not ok has no metrics."),
    Info("message", "Why the status is not ok."),
    Info("command", "A shell command that repeats the compile."),
)

_CODE_BYTES = _size("code_bytes", description="Size of the symbol, plus its compiler-made pieces.")
_INST_COUNT = _count("inst_count", description="Instructions, less padding no-ops.")
_CODE_HASH = Info("code_hash", "Stays when the function moves; changes with its code, callees or constants.")
_DEMANGLED = Info("demangled", "The C++ or Rust name, for people.")
_MATCH_NAME = Info("match_name", "The name without Rust's hashes, which differ from build to build.")
_ALIASES = Info("aliases", "Other symbols of the same code or data, separated by spaces.")
_LINKAGE = Info("linkage", "global, local, comdat, or nameless for code that has no symbol.")
_SIZE_FROM = Info("size_from", "symbol, unwind (a range of the unwind table), or estimated.")
_SOURCE = Info(
    "source", "The source file, as debug information gives it. A kernel's is its module in other tables."
)
_COMPILE_UNIT = Info("compile_unit", "In a linked file, the source that was compiled to give the row.")
_TYPE_ARGUMENTS = Info("type_arguments", "Those that a legacy Rust symbol lacks, from debug information.")
_FILE_BYTES = _size("file_bytes", description="Size in the file. A module's sections add up to it.")
_LOADED_BYTES = _size("loaded_bytes", description="Size in memory once loaded, with zeroed data.")
_KERNEL_NS = _time(
    "kernel_ns", type="float", description="One call of optstat_run: its thread's CPU time, or wall time."
)
_RUN_CPU_NS = _time("run_cpu_ns", description="User and system time of a workload, with its children.")
_COMPILE = _of_build(
    _time("compile_ns", description="Wall time of the compile."),
    _time("compile_cpu_ns", description="User and system time of the compiler's processes."),
    _size(
        "peak_rss_bytes",
        aggregate="max",
        noisy=True,
        description="Peak resident memory of the largest process of a compile or a workload.",
    ),
    _time("compile_ir_ns", description="Part of compile_ns that builds or parses the IR."),
    _time("compile_pass_ns", description="Part of compile_ns that optimises the IR."),
    _time("compile_jit_ns", description="Part of compile_ns that makes machine code."),
    _count("compile_instructions", description="Instructions that the compiler executed, from valgrind."),
)
_THROUGHPUT = Metric(
    "mca_rthroughput",
    type="float",
    unit="cycles",
    aggregate=None,
    description="llvm-mca's block reciprocal throughput for one trip of the hottest innermost loop.",
)
_CATEGORIES = {
    "literal": "Ops that make a constant.",
    "arithmetic": "Ops that compute, compare, convert or copy.",
    "memory": "Ops that read or write memory.",
    "control_flow": "Jumps, calls, returns, traps and barriers.",
    "subgroup": "Ops between the lanes of a GPU's warp or wave.",
    "builtin": "Reads of a thread's id or of the processor's state.",
    "other": "Any other op.",
}
_DURATION = _time("duration_ns", aggregate=None, description="A sample for each dispatch.")
_DEVICE = Info("device", "Where the kernel ran. With --by it is a key.")
_ticks = partial(Metric, unit="ticks", better="lower", noisy=True)
_EVENTS = (
    _size(
        "payload_bytes", aggregate=None, description="Bytes that the events name. Several may name the same."
    ),
    _count("events", better=None, description="How many there were."),
)
_rate = partial(Metric, type="float", better="higher", aggregate="geomean", noisy=True)

TABLES = {
    "function": TableTraits(
        ("module", "name"),
        (
            _CODE_BYTES,
            _INST_COUNT,
            _size(
                "stack_bytes",
                aggregate="max",
                description="Stack frame, with the return address on x86; of the largest piece.",
            ),
            _size("cold_bytes", better=None, description="Part of code_bytes in .cold pieces."),
            _size("padding_bytes", better=None, description="Part of code_bytes that is no-ops."),
            _size(
                "pool_bytes",
                better=None,
                description="Part of code_bytes that is literal pools and jump tables, in 32-bit Arm code.",
            ),
            _size(
                "undecoded_bytes",
                better=None,
                description="Part of code_bytes that does not decode, or is data and not in pool_bytes.",
            ),
            _size("shared_bytes", aggregate="max", description="A GPU kernel's static shared memory."),
            _count("registers", aggregate="max", description="Registers of each thread of a GPU kernel."),
            _size("spill_store_bytes", description="Stored by a GPU kernel's spills, as ptxas counts them."),
            _size("spill_load_bytes", description="Loaded by a GPU kernel's spills, as ptxas counts them."),
            Metric(
                "perf_score",
                type="float",
                better="lower",
                description="On request: llvm-mca's cycles for each block, weighted by its loops.",
            ),
            _THROUGHPUT,
            _count(
                "loop_stride", better=None, aggregate=None, description="Elements in one trip of that loop."
            ),
            *(_count(f"ops_{name}", better=None, description=about) for name, about in _CATEGORIES.items()),
            _count("vector_ops", better=None, description="Instructions that work on vectors."),
            _count("call_ops", better=None, description="Calls."),
            _count("branch_ops", better=None, description="Jumps, conditional or not."),
            _count("stack_ops", description="Instructions that read or write the stack."),
            _count("unknown_ops", better=None, description="Part of ops_other that no rule knows."),
            _CODE_HASH,
            _DEMANGLED,
            _MATCH_NAME,
            _SOURCE,
            _COMPILE_UNIT,
            _TYPE_ARGUMENTS,
            _ALIASES,
            Info("copies", "The modules with a copy of an inline function of IR, if the copies differ."),
            Info("pieces", "The symbols that were summed, each with its size."),
            _LINKAGE,
            _SIZE_FROM,
            Info("stack_kind", "static, or dynamic where stack_bytes is only the fixed part."),
            *SKETCH_COLUMNS,
        ),
        noun="function",
        holds_functions=True,
        has_sources=True,
        needs_symbols=True,
        search_rank=2,
        matching=Matching.SYMBOLS,
        rows_may_vanish=True,
    ),
    "mnemonic": TableTraits(
        ("module", "name", "mnemonic"),
        (_INST_COUNT,),
        noun="mnemonic",
        is_on_request=True,
        needs_symbols=True,
    ),
    "inlined": TableTraits(
        ("module", "name"),
        (
            _CODE_BYTES,
            _count("inlined_calls", better=None, description="Calls of the function that were inlined."),
            _DEMANGLED,
            _SOURCE,
        ),
        noun="inlined function",
        is_on_request=True,
        has_sources=True,
        needs_symbols=True,
        matching=Matching.SYMBOLS,
        pairs_lone_modules=True,
        rows_may_vanish=True,
    ),
    "module": TableTraits(
        ("module",),
        (
            _size(
                "text_bytes",
                description="Executable sections, less the data that lies between their functions.",
            ),
            _size("data_bytes", description="Constant, writable and zeroed data, without unwind tables."),
            _size(
                "unattributed_bytes",
                better=None,
                description="Part of text_bytes in no function: gaps, stubs and unknown code.",
            ),
            _FILE_BYTES,
            _LOADED_BYTES,
            _size(
                "bss_bytes", description="Part of data_bytes that starts as zeros, and is not in the file."
            ),
            _size("flash_bytes", description="Of firmware: code, constants and initial values."),
            _size("ram_bytes", description="Of firmware: variables, and all else that is placed in RAM."),
            *_COMPILE,
            _time("link_cpu_ns", description="User and system time of the link, where LTO does its work."),
            _time("pipeline_ns", description="Time of the traced compile, which its pass_ns add up to."),
            _count("ir_ops_before", description="IR instructions before the first pass."),
            _count("ir_ops_after", description="IR instructions after the last optimisation pass."),
            *_OUTCOME,
        ),
        noun="module",
        holds_modules=True,
        describes_build=True,
        search_rank=5,
        pairs_lone_modules=True,
        details_headline=False,
        coverage=Coverage("text_bytes", "unattributed_bytes"),
    ),
    "section": TableTraits(
        ("module", "name"),
        (
            _FILE_BYTES,
            _LOADED_BYTES,
            _size(
                "embedded_data_bytes",
                better=None,
                description="Part of an executable section that is data, outside its functions.",
            ),
            Info("kind", "code, data, unwind, debug or other."),
            Info(
                "content_hash",
                "Of the section's bytes, addresses and all. Debug sections have none.",
            ),
        ),
        noun="section",
        holds_sections=True,
        shown_info=("kind",),
        pairs_lone_modules=True,
        rows_may_vanish=True,
    ),
    "variable": TableTraits(
        ("module", "name"),
        (
            _size("variable_bytes", description="Size of the symbol of a variable or a constant."),
            Info("section", "The section that holds the variable."),
            _DEMANGLED,
            _MATCH_NAME,
            _SOURCE,
            _COMPILE_UNIT,
            _ALIASES,
            _LINKAGE,
            _SIZE_FROM,
        ),
        noun="variable",
        has_sources=True,
        holds_variables=True,
        shown_info=("section",),
        needs_symbols=True,
        matching=Matching.SYMBOLS,
        rows_may_vanish=True,
    ),
    "pass": TableTraits(
        ("module", "name", "ordinal", "function"),
        (
            _time("pass_ns", description="Self time of the pass, without the passes and analyses inside it."),
            _time("pass_cpu_ns", description="The same in user and system time, or summed over threads."),
            _count("modified", better=None, description="1 if the pass changed the IR; summed in a diff."),
            _count("op_count_before", aggregate=None, description="The module's IR instructions before it."),
            _count("op_count_after", aggregate=None, description="The module's IR instructions after it."),
            _count("op_count_delta", better=None, description="op_count_after less op_count_before."),
            _count("alloc_count", noisy=True, description="Calls of malloc and its relatives."),
            _count("free_count", better=None, noisy=True, description="Blocks freed."),
            _size("alloc_bytes", noisy=True, description="Bytes asked of malloc and its relatives."),
            _size(
                "ggc_bytes", noisy=True, description="Taken from gcc's garbage collector, as gcc rounds it."
            ),
            Info("stage", "frontend, optimizer, backend or other."),
        ),
        noun="pass",
        holds_passes=True,
        describes_build=True,
        pairs_lone_modules=True,
        folded_in_diffs=("ordinal", "function"),
        samples_are_traces=True,
        lists_untested_by_amount=True,
        time_chart=TimeChart("pass_ns", "Passes by time", ranking_title="Slowest passes"),
    ),
    "module_statistic": TableTraits(
        ("module", "name"),
        (_count("statistic_count", better=None, description="From --stats: an LLVM counter in one module."),),
        noun="counter",
        is_on_request=True,
        describes_build=True,
        pairs_lone_modules=True,
        rows_may_vanish=True,
    ),
    "dispatch": TableTraits(
        ("name",),
        (
            _time(
                "total_ns", description="Of all the kernel's valid dispatches; for nested events, self time."
            ),
            _DURATION,
            _ticks("total_ticks", description="total_ns on a device whose clock does not allow ns."),
            _ticks("duration_ticks", aggregate=None, description="duration_ns on such a device."),
            _count("calls", better=None, description="Dispatches, valid or not."),
            _count("invalid_calls", better=None, description="Part of calls that has no valid time."),
            _DEVICE,
            Info("queue", "Its queues, streams or threads. With --by it is a key."),
            Info("category", "As a Chrome trace names it. With --by it is a key."),
        ),
        noun="kernel",
        search_rank=3,
        matching=Matching.GPU_KERNELS,
        samples_are_calls=True,
        time_chart=TimeChart("total_ns", "Kernels by time"),
        profile=Profile(
            clocks=(
                Clock("ns", "total_ns", "duration_ns", "share"),
                Clock("ticks", "total_ticks", "duration_ticks", "share_ticks"),
            ),
            calls="calls",
            invalid_calls="invalid_calls",
        ),
    ),
    "counter": TableTraits(
        ("name",),
        (_DURATION, _DEVICE),
        search_rank=4,
        matching=Matching.GPU_KERNELS,
        samples_are_calls=True,
        has_many_metrics=True,
    ),
    "queue": TableTraits(
        ("side", "name"),
        (
            _time(
                "span_ns",
                aggregate=None,
                description="On the device, on the host, or waiting. Spans overlap.",
            ),
            _ticks(
                "span_ticks", aggregate=None, description="span_ns on a device whose clock does not allow ns."
            ),
            *_EVENTS,
        ),
        title_in_profile="Queues (spans overlap and hold the kernels, so they are not added up)",
    ),
    "memory": TableTraits(("name",), _EVENTS, title_in_profile="Memory"),
    "benchmark": TableTraits(
        ("name",),
        (
            _KERNEL_NS,
            _RUN_CPU_NS,
            _time("run_wall_ns", description="Wall time of a workload."),
            _count("run_instructions", description="Executed by a workload, counted by valgrind."),
            _rate("gflops", unit="GFLOP/s", description="flops / kernel_ns."),
            _rate("gbytes_per_s", unit="GB/s", description="moved_bytes / kernel_ns."),
            _count("flops", better=None, description="The kernel's optstat_flops."),
            _size("moved_bytes", better=None, description="The kernel's optstat_moved_bytes."),
            _count("instructions", noisy=True, description="In one call, from the hardware counter."),
            _count("cycles", noisy=True, description="In one call, from the hardware counter."),
            _count("kernel_instructions", description="Executed in one call, counted by valgrind."),
            _THROUGHPUT,
            _CODE_BYTES,
            _INST_COUNT,
            *_COMPILE,
            *_of_build(
                _count("compile_alloc_count", noisy=True, description="The compile's calls of malloc."),
                _size(
                    "compile_alloc_bytes", noisy=True, description="Bytes that the compile asked of malloc."
                ),
                _count("compile_ir_ops", description="Instructions in the IR that the optimiser is given."),
                _count("compile_ir_blocks", description="Basic blocks in that IR."),
                _count("compile_ir_values", description="Arguments and instruction results in that IR."),
                _count("compile_pass_count", better=None, description="Runs of optimisation passes."),
            ),
            _CODE_HASH,
            _SOURCE,
            Info("check", "What optstat_check returned."),
            Info("note", "Whatever else the measurement says of the row."),
            *_OUTCOME,
        ),
        noun="benchmark",
        holds_workloads=True,
        search_rank=1,
        matching=Matching.KEYS_AND_INFO,
        rows_are_parts=False,
        may_hide_noise=True,
        roofline=Roofline("flops", "moved_bytes", "kernel_ns"),
    ),
    "hotspot": TableTraits(
        ("workload", "name"),
        (
            _time("self_ns", type="float", description="CPU time in the function itself, from sampling."),
            _count("self_instructions", description="Executed in the function itself, counted by valgrind."),
            _count("self_cycles", noisy=True, description="Cycles in the function itself, from sampling."),
            _count("self_samples", noisy=True, description="Samples of perf that do not say their period."),
            _count("self_count", noisy=True, description="From folded stacks, which name no unit."),
            Info("binary", "The program or library that holds the function."),
            Info("callees", "From a callgrind file: a JSON object that counts its frequent calls by callee."),
            Info("origin", "project, or outside for code that the build did not compile."),
            _DEMANGLED,
            _MATCH_NAME,
        ),
        noun="function",
        breakdown=Breakdown(("self_ns", "self_cycles", "self_samples", "self_count"), "self_instructions"),
        rows_may_vanish=True,
        lists_untested_by_amount=True,
    ),
}

# A ranking takes its metrics in this order.
METRIC_TRAITS = {
    "kernel_ns": MetricTraits(ranking_title="Run time", times_a_kernel=True),
    "run_cpu_ns": MetricTraits(ranking_title="Run time", times_a_program=True),
    "compile_ns": MetricTraits(ranking_title="Compile time"),
    "code_bytes": MetricTraits(ranking_title="Code size"),
    ZEROED_SIZE: MetricTraits(part_of="data_bytes"),
    "perf_score": MetricTraits(
        is_always_detailed=True,
        sum_misleads=True,
        comparable_while="call_ops",
        how_to_request="it is made from machine code, on request",
    ),
    **dict.fromkeys(("duration_ns", "duration_ticks"), MetricTraits(is_always_detailed=True)),
    **dict.fromkeys(
        ("cold_bytes", "pool_bytes", "undecoded_bytes", "embedded_data_bytes"),
        MetricTraits(is_hidden_when_zero=True),
    ),
    **dict.fromkeys((*OP_METRICS, *OP_KIND_METRICS), MetricTraits(is_in_op_mix=True, needs_decoding=True)),
    "inst_count": MetricTraits(needs_decoding=True),
}

# The order of a registry gives the headline, and the benchmark table shares columns with earlier ones.
STANDARD = Registry(
    [_KERNEL_NS, _RUN_CPU_NS, *(column for table in TABLES.values() for column in table.columns)]
)

_OWN_TABLE, _OWN_METRIC = TableTraits(), MetricTraits()


def traits_of(table: str) -> TableTraits:
    """Return the traits of the named table, which say how its rows are matched, totalled and shown.

    A name that is not one of optstat's standard tables gets the default traits.
    """
    return TABLES.get(table, _OWN_TABLE)


def metric_traits_of(metric: str) -> MetricTraits:
    """Return how reports treat the metric with this name. A user's own metric gets no special treatment."""
    return METRIC_TRAITS.get(metric, _OWN_METRIC)


def _metrics_in(is_wanted: Callable[[TableTraits], bool]) -> dict[str, Metric]:
    """Return the metrics of the standard tables for which `is_wanted` is true, by name."""
    columns = (column for traits in TABLES.values() if is_wanted(traits) for column in traits.columns)
    return {column.name: column for column in columns if isinstance(column, Metric)}


FUNCTION_METRICS = _metrics_in(lambda traits: traits.holds_functions)
MODULE_METRICS = _metrics_in(lambda traits: traits.holds_modules)
