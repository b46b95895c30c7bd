"""Generate the C modules with which the suite measures compile time, and their expected results.

A module has several functions of many steps. A step is a line of C that changes `x`, together with the same
arithmetic in Python. Each kind of step is made from its index in the function and a constant `k`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

_WORD = 2**32
_SEED = 12345
_HELPERS = 4


class _Step(NamedTuple):
    """A _Step is one line of C that changes `x`, with a Python function that computes the same."""

    code: str
    result: Callable[[int, int], int]  # of x and y, before it wraps


def _arith(index: int, k: int) -> _Step:
    """Return a generated C statement of integer arithmetic on `x`, with a Python function that does the same.

    `index` picks one of three forms, and `k` is the constant in it.
    """
    return [
        _Step(f"x = x * {k}u + y;", lambda x, y: x * k + y),
        _Step(f"x ^= x >> {k % 13 + 3};", lambda x, y: x ^ x >> (k % 13 + 3)),
        _Step(f"x += y ^ {k}u;", lambda x, y: x + (y ^ k)),
    ][index % 3]


def _foldcse(index: int, k: int) -> _Step:
    """Return a generated C statement for the compiler to simplify, with a Python function that does the same.

    The statement has constants to fold, which are built from `k`, and a repeated subexpression. `index` is
    unused.
    """
    code = f"{{ uint32_t c = {k}u; c = c * 3u + 5u; x = (x + y) * c + ((x + y) >> 7) + (c - c); }}"
    return _Step(code, lambda x, y: (x + y) * (k * 3 + 5) + ((x + y) % _WORD >> 7))


def _control(index: int, k: int) -> _Step:
    """Return a generated C statement with control flow, with a Python function that computes the same.

    It is a loop for every fourth `index`, and an if-else otherwise. `k` is the constant in its arithmetic.
    """

    def looped(x: int, y: int) -> int:
        for _ in range(y >> index % 16 & 3):
            x = x * 5 + k
        return x

    if index % 4 == 3:
        return _Step(f"for (uint32_t i = y >> {index % 16} & 3; i; i--) x = x * 5u + {k}u;", looped)
    code = f"if (x >> {k % 32} & 1) x = x / {k}u + y; else x = x * {k}u + 1u;"
    return _Step(code, lambda x, y: x // k + y if x >> k % 32 & 1 else x * k + 1)


def _calls(index: int, k: int) -> _Step:
    """Return a generated C statement that calls a helper function, with a Python function that does the same.

    `index` picks the helper, and the constant `k` is added to its second argument.
    """
    helper = index % _HELPERS
    return _Step(
        f"x = mix{helper}(x, y + {k}u);", lambda x, y: (x ^ x >> helper + 5) * (2 * helper + 3) + y + k
    )


# Each module has a kind of step, a number of functions, and a number of steps in each function.
# The name of the function that makes the steps is part of the kernel's name.
_MODULES = ((_arith, 1, 32), (_arith, 8, 128), (_foldcse, 4, 64), (_control, 4, 32), (_calls, 8, 32))


def generated_modules() -> Iterator[tuple[str, str, int]]:
    """Generate the C files that the built-in suite uses to measure compile time.

    For each file, yield its name, its source text, and the value that its function optstat_check must return.
    """
    for make_step, functions, steps in _MODULES:
        lines, x = ["#include <stdint.h>"], _SEED
        if make_step is _calls:
            lines += [
                f"static uint32_t mix{n}(uint32_t x, uint32_t y) {{\n"
                f"  return (x ^ x >> {n + 5}) * {2 * n + 3}u + y;\n}}"
                for n in range(_HELPERS)
            ]
        for function in range(functions):
            body = [
                make_step(index, (function * steps + index) * 7919 % 65521 * 2 + 3) for index in range(steps)
            ]
            lines += [
                f"uint32_t f{function}(uint32_t x, uint32_t y) {{",
                *(f"  {step.code}" for step in body),
                "  return x;",
                "}",
            ]
            y = x
            for step in body:
                x = step.result(x, y) % _WORD
        # Through a volatile pointer, the calls are not inlined, which would compile each body twice.
        calls = "".join(f" call = f{function}; state = call(state, state);" for function in range(functions))
        lines += [
            f"static uint32_t state = {_SEED};",
            "static uint32_t (*volatile call)(uint32_t, uint32_t);",
            f"void optstat_run(void) {{{calls} }}",
            "double optstat_check(void) { return state; }",
        ]
        yield f"compile{make_step.__name__}_{functions}x{steps}", "\n".join(lines) + "\n", x
