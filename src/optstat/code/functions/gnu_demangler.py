"""Demangle with GNU's C++ runtime, which knows the manglings of gcc's that LLVM's demangler refuses."""

import ctypes
from collections.abc import Callable
from functools import cache


def gnu_demangled(symbol: str) -> str | None:
    """Return a C++ symbol as libstdc++ demangles it, or None if it cannot or is not installed."""
    demangle = _demangler()
    return demangle(symbol) if demangle and symbol.isascii() and symbol.isprintable() else None


@cache
def _demangler() -> Callable[[str], str | None] | None:
    """Return a function that calls `__cxa_demangle`, or None if there is no libstdc++."""
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
        cxa_demangle, free = runtime["__cxa_demangle"], ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return None
    cxa_demangle.restype = ctypes.c_void_p
    cxa_demangle.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    free.restype, free.argtypes = None, [ctypes.c_void_p]

    def demangle(symbol: str) -> str | None:
        """Return the demangled symbol, and give the runtime's buffer back."""
        buffer = cxa_demangle(symbol.encode(), None, None, None)
        if not buffer:
            return None
        try:
            return ctypes.string_at(buffer).decode(errors="replace")
        finally:
            free(buffer)

    return demangle
