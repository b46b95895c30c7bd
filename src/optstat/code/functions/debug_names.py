"""Match the names that debug information and remarks give to functions with the symbols of those."""

from functools import cache

from optstat.code.functions.names import demangled, split_name, without_brackets


@cache
def qualified_name(symbol: str) -> str:
    """Return a function's name with its scopes, but without parameters, template arguments or suffixes."""
    name = split_name(symbol).function
    return without_brackets(demangled(name) or name)


@cache
def own_name(symbol: str) -> str:
    """Return a function's name without its scopes too, which is all that DWARF has for some."""
    return qualified_name(symbol).rpartition("::")[2]


@cache
def is_same_function(name: str, symbol: str) -> bool:
    """Return whether `name` and the linker symbol `symbol` refer to the same function.

    `name` comes from debug information or from a compiler's remark. For a C++ function it need not be
    mangled: `f` and `int f(int)` both match the symbol `_Z1fi`. Two symbols match if they read the same, as
    do those of one constructor.
    """
    name = split_name(name).function
    if name == symbol or (readable := demangled(symbol)) is None:
        return name == symbol
    return demangled(name) == readable if demangled(name) else own_name(name) == own_name(symbol)
