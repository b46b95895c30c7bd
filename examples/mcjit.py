"""A JIT for optstat versus: LLVM's MCJIT. It needs llvmlite, and clang for C.

optstat versus --with clang='clang -O3' --with mcjit=python:examples/mcjit.py
"""

import ctypes
import subprocess
import time
from types import SimpleNamespace

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
FRONT_END = [
    "clang",
    "-O3",
    "-Xclang",
    "-disable-llvm-passes",
    "-S",
    "-emit-llvm",
    "-o",
    "-",
]


def compile_kernel(source):
    if source.suffix not in (".c", ".ll"):
        raise NotImplementedError("this JIT takes C and LLVM IR")
    text = (
        source.read_text()
        if source.suffix == ".ll"
        else subprocess.check_output([*FRONT_END, source], text=True)
    )
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(opt=3, jit=True)

    started = time.perf_counter_ns()
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    parsed = time.perf_counter_ns()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    optimised = time.perf_counter_ns()
    # The engine owns the code, so the kernel keeps it alive.
    kernel = SimpleNamespace(engine=llvm.create_mcjit_compiler(module, machine))
    kernel.engine.set_object_cache(lambda _, code: setattr(kernel, "object_code", code))
    kernel.engine.finalize_object()
    finished = time.perf_counter_ns()

    kernel.metrics = {
        "compile_ns": finished - started,
        "compile_ir_ns": parsed - started,
        "compile_pass_ns": optimised - parsed,
        "compile_jit_ns": finished - optimised,
    }
    for name in ("optstat_setup", "optstat_run", "optstat_check"):
        setattr(kernel, name, kernel.engine.get_function_address(name) or None)
    for name in ("optstat_flops", "optstat_moved_bytes"):
        if address := kernel.engine.get_global_value_address(name):
            setattr(kernel, name, ctypes.c_uint64.from_address(address).value)
    return kernel
