"""Small kernels for the tests of versus."""

from support import write


def spin(name, steps=2000, digest="state", extra=""):
    """A chain of dependent steps, whose time is in proportion to their number."""
    return write(
        name,
        f"""#include <stdint.h>
        static uint32_t state;
        static volatile int steps = {steps};
        void optstat_setup(void) {{ state = 1; }}
        void optstat_run(void) {{ uint32_t x = state; for (int i = steps; i; i--) x = x * x + 12345u; state = x; }}
        double optstat_check(void) {{ return {digest}; }}
        {extra}""",
    )


def spun(steps):
    state = 1
    for _ in range(steps):
        state = (state * state + 12345) % 2**32
    return float(state)
