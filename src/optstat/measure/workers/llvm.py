"""Compile one source through llvmlite, for the systems llvm:O0 to llvm:O3.

Usage: llvm LEVEL SOURCE OUTPUT [FRONT END...], where FRONT END is the clang command that turns C into IR.

If the variable OPTSTAT_LLVM_OPTIONS holds options for LLVM, the program stops after the optimiser and writes
the IR in place of an object. The variable OPTSTAT_LLVM_LIMIT sets LLVM's -opt-bisect-limit.
"""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from optstat.code.textual.ir_counts import ir_size
from optstat.measure.workers.figures import hide_counter_from_children, measuring, write_figures

_NO_TRIPLE = ("", "unknown-unknown-unknown")
_BITCODE_MAGIC = b"BC\xc0\xde"
# This is compiled first, so that what LLVM sets up only once is in no figure.
_WARM_UP = "define i32 @f(i32 %x) {\n  %y = add i32 %x, 1\n  ret i32 %y\n}"


def _input_of(source: Path, front_end: list[str]) -> bytes:
    """Return the LLVM IR of `source`, as text or bitcode.

    A .ll or .bc file is read as it is. Any other file is translated by running the command `front_end`, such
    as clang.
    """
    if source.suffix in (".ll", ".bc"):
        return source.read_bytes()
    if not front_end:
        sys.exit('error: llvm: takes C and C++ through clang; install it, or pip install ".[zig]"')
    translated = subprocess.run([*front_end, "-c", "-emit-llvm", source, "-o", "-"], stdout=subprocess.PIPE)
    if translated.returncode:
        sys.exit(1)
    return translated.stdout


def _module_of(code: bytes) -> Any:
    """Parse LLVM IR, as bitcode or as text, and return llvmlite's module."""
    return llvm.parse_bitcode(code) if code.startswith(_BITCODE_MAGIC) else llvm.parse_assembly(code.decode())


def _machine_for(code: bytes, level: int) -> Any:
    """Return an llvmlite target machine for compiling the LLVM IR `code` at the optimisation `level`.

    The target is the one that the IR names, or this machine's if it names none. The CPU is the target's
    generic one.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    triple = _module_of(code).triple
    target = llvm.Target.from_triple(llvm.get_default_triple() if triple in _NO_TRIPLE else triple)
    return target.create_target_machine(opt=level, reloc="pic", codemodel="default")


def _parsed(code: bytes, machine: Any) -> Any:
    """Parse and verify LLVM IR, and return the module, set up for the target of `machine`."""
    module = _module_of(code)
    module.verify()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


def _pipeline(level: int, machine: Any) -> tuple[Any, Any]:
    """Return the pass manager for an optimisation level, and the pass builder that it runs with."""
    tuning = llvm.create_pipeline_tuning_options(level)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = level >= 2  # as in clang
    builder = llvm.create_pass_builder(machine, tuning)
    return builder.getModulePassManager(), builder


def _compiled(code: bytes, level: int, machine: Any) -> tuple[bytes, dict[str, int]]:
    """Optimise and compile LLVM IR, and return the object file and the compile's metrics."""
    figures: dict[str, int] = {}
    with measuring(figures):
        started = time.perf_counter_ns()
        module = _parsed(code, machine)
        parsed = time.perf_counter_ns()
        passes, builder = _pipeline(level, machine)
        passes.run(module, builder)
        optimised = time.perf_counter_ns()
        machine_code = machine.emit_object(module)
        emitted = time.perf_counter_ns()
    phases = {
        "compile_ir_ns": parsed - started,
        "compile_pass_ns": optimised - parsed,
        "compile_jit_ns": emitted - optimised,
    }
    return machine_code, figures | phases


def _traced(code: bytes, level: int, machine: Any, options: list[str]) -> bytes:
    """Optimise the LLVM IR `code` at `level`, and return the resulting IR as encoded text.

    `options` are LLVM command-line options, such as -print-changed, which make the passes log to standard
    error. The lines "start" and "end" are written there before and after the passes, for the log's reader to
    find.
    """
    for option in options:
        llvm.set_option("optstat", option)
    module, (passes, builder) = _parsed(code, machine), _pipeline(level, machine)
    stamp_lines = getattr(ctypes.CDLL(None), "optstat_stamp_lines", lambda _: None)  # if it was preloaded
    stamp_lines(True)
    os.write(2, b"start\n")
    passes.run(module, builder)
    os.write(2, b"end\n")
    stamp_lines(False)
    return str(module).encode()


def _main(level: int, source: Path, output: Path, front_end: list[str]) -> None:
    """Compile `source` with llvmlite at the optimisation `level`, and write the object file to `output`.

    `front_end` is the command that turns a source into LLVM IR, if it is not IR already. The compile's
    metrics go to a JSON file beside `output`. If $OPTSTAT_LLVM_OPTIONS is set, the passes run with those LLVM
    options, and `output` gets the optimised IR in place of an object.
    """
    hide_counter_from_children()
    code = _input_of(source, front_end)
    machine = _machine_for(code, level)
    _compiled(_WARM_UP.encode(), level, machine)
    if limit := os.environ.get("OPTSTAT_LLVM_LIMIT"):
        llvm.set_option("optstat", f"-opt-bisect-limit={limit}")
    if options := os.environ.get("OPTSTAT_LLVM_OPTIONS", "").split():
        figures = ir_size(str(_parsed(code, machine)))
        result = _traced(code, level, machine, options)
    else:
        result, figures = _compiled(code, level, machine)
    output.write_bytes(result)
    write_figures(output, figures)


if __name__ == "__main__":
    try:
        _main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
    except (RuntimeError, UnicodeDecodeError) as error:
        sys.exit(f"error: {error}")
