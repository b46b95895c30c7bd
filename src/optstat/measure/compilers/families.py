"""Declare, in one place, what optstat knows about each family of compilers.
Other modules read the fields of a `CompilerFamily` and never test its name. To support another driver,
declare its family here and list it in `FAMILIES`.
"""

import sys
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from pathlib import Path

from optstat.measure.compilers.flags import ASSEMBLY_SUFFIXES

# The clang of the zig extra, for machines that have no C compiler.
ZIG_CC = (sys.executable, "-m", "ziglang", "cc")


class PassTimer(Enum):
    """A PassTimer is a way of getting the time of each pass out of a compiler."""

    TIME_REPORT = auto()  # gcc's -ftime-report prints a table.
    TIME_TRACE = auto()  # clang's -ftime-trace writes a JSON file.
    STAMPED_LOG = auto()  # A preloaded library puts the time on each line with which LLVM announces a pass.


class LlvmRoute(Enum):
    """An LlvmRoute is the way in which LLVM's own options, such as -print-changed, reach a compiler."""

    DRIVER_FLAGS = auto()  # Each option follows -mllvm on the command line.
    TOOL_FLAGS = auto()  # Each option stands by itself on the command line, as for opt and llc.
    WORKER_VARIABLES = auto()  # workers/llvm.py reads the options from environment variables.


class ModuleStyle(Enum):
    """A ModuleStyle is the way in which a compiler is told where the compiled C++20 modules are."""

    MAPPER = auto()  # gcc's -fmodule-mapper names a file with a line `NAME FILE` for each module.
    FLAGS = auto()  # clang takes a flag -fmodule-file=NAME=FILE for each module.


@dataclass(frozen=True)
class CompilerFamily:
    """A CompilerFamily says how compilers of one kind are recognised and called, and what they can report.

    The defaults describe a driver that takes `-c SOURCE -o OBJECT` and of which nothing else is known.
    Fields hold only plain values with a stable `repr`, since a family is part of the cache's keys.
    """

    # The name that recipe.json stores. It is None for a command that was not recognised.
    name: str | None
    _: KW_ONLY
    # A remark for the Run's meta, which reports show beside the system.
    detail: str | None = None

    # --- Recognising a compiler, and finding the files that it is made of.
    # A regular expression that finds this family in the output of --version.
    version_pattern: str | None = None
    # For one of LLVM's tools, which all print the same version: a text that only its --help prints.
    help_text: str | None = None
    # The version is the first line of that output that holds this text.
    version_line_holds: str = ""
    # Whether -### prints the commands that the driver would run.
    prints_plan: bool = False
    # The programs that the driver starts, whose paths -print-prog-name gives.
    helper_programs: tuple[str, ...] = ()
    # The Python package that holds the compiler, and a glob for its libraries inside that package.
    package_libraries: tuple[str, str] | None = None
    # Whether shared libraries, such as libLLVM, may hold a part of the compiler.
    has_shared_libraries: bool = True

    # --- Sources, by suffix.
    # If not empty, the compiler takes no others.
    only_suffixes: tuple[str, ...] = ()
    # The compiler is known not to take these.
    foreign_suffixes: tuple[str, ...] = ()
    # Of these sources, the GPU code is measured and not the host's.
    device_suffixes: tuple[str, ...] = ()

    # --- Calling it.
    # Whether it runs inside one of the programs in workers/, which times the compile itself.
    is_in_process: bool = False
    # Whether it is the user's own JIT, which may take any file and runs kernels without a linker.
    is_jit: bool = False
    # Whether the flags that a compilation database records, which are meant for C, may be passed to it.
    takes_recorded_flags: bool = True
    # Whether it understands the common flags of gcc: -O, -Wno-error, and -MD to list the headers.
    takes_gcc_flags: bool = False
    # The flag that asks for an object file.
    object_flag: str = "-c"
    # Whether what it writes is LLVM IR, and not machine code.
    writes_ir: bool = False
    # Options and their values, each of which is passed unless the user's flags have the option.
    default_options: tuple[tuple[str, str], ...] = ()
    # How it finds C++20 modules, or None if optstat cannot build modules with it.
    module_style: ModuleStyle | None = None
    # The first major version in which a module's implementation finds its interface by name.
    module_names_since: int = 0
    # Whether -fprofile-use derives the name of the profile from that of the object file.
    names_profile_after_object: bool = False
    # Whether the driver can link a kernel to the harness.
    can_link: bool = False
    # Whether the driver can build Rust's standard library, which a kernel in Rust is linked with.
    builds_rust_library: bool = False

    # --- Measuring a compile.
    # The flags that report stack frames, each after the first major version that has it, newest first.
    stack_usage_flags: tuple[tuple[int, str], ...] = ()
    # The flags that make every compile of one source execute the same number of instructions.
    steady_flags: tuple[str, ...] = ()
    # How its passes are timed, or None if they cannot be.
    pass_timer: PassTimer | None = None
    # The flags that write LLVM's statistics as JSON to a file *.stats in {folder}, beside the object.
    statistics_flags: tuple[str, ...] = ()
    # How LLVM's options reach it, or None if optstat cannot get at its IR and its passes.
    llvm_route: LlvmRoute | None = None
    # The first major versions in which -ftime-trace takes a path, and that have -print-loop-func-scope.
    trace_path_since: int = 0
    loop_scope_since: int = 0

    # --- Explaining a change.
    # The flag for the DWARF version that addr2line reads best. Without one, modules are not compiled again.
    debug_flag: str | None = None
    # The flags that save optimisation remarks beside the object.
    remark_flags: tuple[str, ...] = ()
    # Whether those remarks count a function's spills, and whether they report unswitched loops.
    remarks_on_spills: bool = False
    remarks_on_unswitching: bool = False
    # Whether it unrolls a loop completely before it inlines the function, so that the remark is the callee's.
    unrolls_before_inlining: bool = False
    # Whether --bisect may compile with mixtures of the two sides' flags.
    can_bisect_flags: bool = False
    # Whether `-Q --help=optimizers` lists the flags that an -O level implies.
    lists_implied_flags: bool = False

    def takes(self, source: Path) -> bool:
        """Return whether compilers of this family can compile `source`, judging only by its file suffix.

        For example, gcc does not take `.rs`, and rustc takes only `.rs`. The result is True unless the family
        rules the suffix out, so an unrecognised compiler takes every file.
        """
        if self.only_suffixes:
            return source.suffix in self.only_suffixes
        return source.suffix not in self.foreign_suffixes


CLANG = CompilerFamily(
    "clang",
    version_pattern="clang version",
    prints_plan=True,
    foreign_suffixes=(".rs",),
    takes_gcc_flags=True,
    can_link=True,
    module_style=ModuleStyle.FLAGS,
    module_names_since=16,
    stack_usage_flags=((0, "-fstack-usage"),),
    steady_flags=("-fno-temp-file",),
    pass_timer=PassTimer.TIME_TRACE,
    statistics_flags=("-save-stats=obj", "-Wno-unused-command-line-argument"),
    llvm_route=LlvmRoute.DRIVER_FLAGS,
    trace_path_since=16,
    loop_scope_since=21,
    debug_flag="-gdwarf-4",  # addr2line loses inlined calls in clang's DWARF 5.
    remark_flags=(
        "-fsave-optimization-record",
        "-foptimization-record-passes=inline|vectoriz|unroll|regalloc",
    ),
    remarks_on_spills=True,
    unrolls_before_inlining=True,
    can_bisect_flags=True,
)
GCC = CompilerFamily(
    "gcc",
    version_pattern="Free Software Foundation",
    prints_plan=True,
    helper_programs=("cc1", "cc1plus", "as"),
    has_shared_libraries=False,
    foreign_suffixes=(".rs", ".ll", ".bc", ".cu"),
    takes_gcc_flags=True,
    can_link=True,
    module_style=ModuleStyle.MAPPER,
    names_profile_after_object=True,
    # -fstack-usage prints C++ signatures, which cannot be matched to symbols. The call graph has symbols.
    stack_usage_flags=((10, "-fcallgraph-info=su"), (0, "-fstack-usage")),
    steady_flags=("-pipe",),
    pass_timer=PassTimer.TIME_REPORT,
    debug_flag="-gdwarf-5",  # addr2line loses inlined calls in the DWARF 4 of a gcc object.
    remark_flags=("-fsave-optimization-record",),
    remarks_on_unswitching=True,
    can_bisect_flags=True,
    lists_implied_flags=True,
)
RUSTC = CompilerFamily(
    "rustc",
    version_pattern=r"\Arustc \d",
    only_suffixes=(".rs",),
    takes_recorded_flags=False,
    object_flag="--emit=obj",
    default_options=(("--crate-type", "lib"), ("--crate-name", "kernel"), ("--edition", "2021")),
    builds_rust_library=True,
)
NVCC = CompilerFamily(
    "nvcc",
    version_pattern="Cuda compiler driver",
    version_line_holds="release",
    foreign_suffixes=(".rs", ".ll", ".bc"),
    device_suffixes=(".cu",),
    can_link=True,
)
# The systems llvm:O0 to llvm:O3, which compile through llvmlite. Their flags go to clang as the front end.
LLVM = CompilerFamily(
    "llvm",
    detail="in process, so its compile time starts from IR",
    package_libraries=("llvmlite", "binding/libllvmlite.*"),
    foreign_suffixes=(".rs", ".cu", *ASSEMBLY_SUFFIXES),
    is_in_process=True,
    takes_gcc_flags=True,
    pass_timer=PassTimer.STAMPED_LOG,
    llvm_route=LlvmRoute.WORKER_VARIABLES,
    debug_flag=CLANG.debug_flag,
    can_bisect_flags=True,
)
# LLVM's optimiser. It is asked for text, which any later optstat can read without this LLVM.
OPT = CompilerFamily(
    "opt",
    help_text="modular optimizer and analysis printer",
    only_suffixes=(".ll", ".bc"),
    takes_recorded_flags=False,
    object_flag="-S",
    writes_ir=True,
    statistics_flags=("-stats", "-stats-json", "-info-output-file={folder}/probe.stats"),
    llvm_route=LlvmRoute.TOOL_FLAGS,
    can_bisect_flags=True,
)
LLC = CompilerFamily(
    "llc",
    help_text="llvm system compiler",
    only_suffixes=OPT.only_suffixes,
    takes_recorded_flags=False,
    object_flag="-filetype=obj",
    statistics_flags=OPT.statistics_flags,
    llvm_route=LlvmRoute.TOOL_FLAGS,
    can_bisect_flags=True,
)
# The system python:FILE.
PYTHON_JIT = CompilerFamily("python", is_in_process=True, is_jit=True)
# A command with {in} and {out}, or a driver whose --version matches no family.
UNRECOGNISED = CompilerFamily(None, can_bisect_flags=True)

# A driver belongs to the first family whose `version_pattern` it matches.
FAMILIES = (CLANG, GCC, RUSTC, NVCC, OPT, LLC, LLVM, PYTHON_JIT, UNRECOGNISED)


def family_named(name: str | None) -> CompilerFamily:
    """Return the compiler family called `name`, such as `gcc`.

    None gives the family for compilers that optstat does not recognise. An unknown name, as from a Run stored
    by a newer optstat, gives a new family with the default settings.
    """
    return next((family for family in FAMILIES if family.name == name), CompilerFamily(name))
