"""Recognise one LLVM pass under both of its names.

Older versions announce a pass by its class or its description, as in `InlinerPass`. Current ones use its name
in a pipeline, `inline`. Two compiles can be stopped in step only if their passes are matched.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

# These are the names in a pipeline that do not follow from the older names by dropping case and punctuation.
_PIPELINE_NAMES = {
    "ArgumentPromotionPass": "argpromotion",
    "ConstantMergePass": "constmerge",
    "ControlHeightReductionPass": "chr",
    "CorrelatedValuePropagationPass": "correlated-propagation",
    "DeadArgumentEliminationPass": "deadargelim",
    "EliminateAvailableExternallyPass": "elim-avail-extern",
    "ForceFunctionAttrsPass": "forceattrs",
    "IndVarSimplifyPass": "indvars",
    "InferFunctionAttrsPass": "inferattrs",
    "InlinerPass": "inline",
    "LoopFullUnrollPass": "loop-unroll-full",
    "LoopIdiomRecognizePass": "loop-idiom",
    "LoopLoadEliminationPass": "loop-load-elim",
    "LowerExpectIntrinsicPass": "lower-expect",
    "MergedLoadStoreMotionPass": "mldst-motion",
    "PostOrderFunctionAttrsPass": "function-attrs",
    "PromotePass": "mem2reg",
    "ReversePostOrderFunctionAttrsPass": "rpo-function-attrs",
    "WarnMissedTransformationsPass": "transform-warning",
    # The rest are the back end's.
    "AArch64 Conditional Compares": "aarch64-ccmp",
    "AArch64 Instruction Selection": "aarch64-isel",
    "AArch64 load / store optimization pass": "aarch64-ldst-opt",
    "ARM Instruction Selection": "arm-isel",
    "Branch Probability Basic Block Placement": "block-placement",
    "Constant Hoisting": "consthoist",
    "Control Flow Optimizer": "branch-folder",
    "Early If-Conversion": "early-ifcvt",
    "Early Machine Loop Invariant Code Motion": "early-machinelicm",
    "Live Range Shrink": "lrshrink",
    "Machine code sinking": "machine-sink",
    "Machine Common Subexpression Elimination": "machine-cse",
    "Machine Copy Propagation Pass": "machine-cp",
    "Machine Instruction Scheduler": "machine-scheduler",
    "Machine Late Instructions Cleanup Pass": "machine-latecleanup",
    "Machine Loop Invariant Code Motion": "machinelicm",
    "Merge disjoint stack slots": "stack-coloring",
    "Optimize machine instruction PHIs": "opt-phis",
    "Partially inline calls to library functions": "partially-inline-libcalls",
    "Peephole Optimizations": "peephole-opt",
    "Post RA top-down list latency scheduler": "post-RA-sched",
    "PostRA Machine Instruction Scheduler": "postmisched",
    "Remove dead machine instructions": "dead-mi-elimination",
    "RISC-V DAG->DAG Pattern Instruction Selection": "riscv-isel",
    "RISCV DAG->DAG Pattern Instruction Selection": "riscv-isel",
    "Shrink Wrapping analysis": "shrink-wrap",
    "X86 Avoid Store Forwarding Blocks": "x86-avoid-sfb",
    "X86 Byte/Word Instruction Fixup": "x86-fixup-bw-insts",
    "X86 DAG->DAG Instruction Selection": "x86-isel",
    "X86 Execution Dependency Fix": "x86-execution-domain-fix",
    "X86 LEA Fixup": "x86-fixup-leas",
    "X86 LEA Optimize": "x86-optimize-leas",
    "X86 Optimize Call Frame": "x86-cf-opt",
}
_ON_LOOP = re.compile(r"(?i)(parallel )?loop( .*)?")


def run_keys(runs: Sequence[str]) -> list[tuple[str, str]]:
    """Return for each run that LLVM announced its pass and what it ran on, in words that all versions share.

    Loops go without their names, which differ between two compiles.
    """
    keys = []
    for run, following in zip_longest(runs, runs[1:]):
        name, _, subject = run.partition(" on ")
        # Older versions run the inliner twice, the first time only on calls that must be inlined.
        name = "mandatory-inline" if name == "InlinerPass" and run == following else name
        keys.append((_plain_name(name), "" if _ON_LOOP.fullmatch(subject) else subject))
    return keys


@cache
def _plain_name(name: str) -> str:
    """Return a pass's name in a pipeline, without case and punctuation."""
    return re.sub(r"[^a-z0-9]|pass$", "", _PIPELINE_NAMES.get(name, name).lower())
