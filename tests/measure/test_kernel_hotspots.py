import optstat

from support import need, write

KERNEL = """
#include <stdlib.h>
#define LOOP(f, n) __attribute__((naked)) void f(void) { __asm__("mov $" #n ", %ecx; 1: dec %ecx; jnz 1b; ret"); }
LOOP(big, 400000) LOOP(tiny, 1) LOOP(prepare, 50000000)
void optstat_setup(void) { prepare(); }
void optstat_run(void) { big(); tiny(); for (int i = 0; i < 8000; i++) random(); }
"""


def test_a_kernels_time_and_instructions_are_split_by_function():
    need("gcc", "valgrind")
    (run,) = optstat.versus([write("k.c", KERNEL)], {"a": "gcc -O1"}, rounds=3, valgrind=True)
    rows = {row["name"]: row for row in run.table("hotspot").to_dicts()}
    (kernel,) = run.table("benchmark").to_dicts()
    assert {row["workload"] for row in rows.values()} == {kernel["name"]} and "prepare" not in rows
    assert (rows["big"]["self_instructions"], rows["tiny"]["self_instructions"]) == (800002, 4)
    assert sum(row["self_instructions"] or 0 for row in rows.values()) == kernel["kernel_instructions"]
    assert [rows[name]["origin"] for name in ("big", "random")] == ["project", "outside"]
    assert rows["big"]["self_ns"] > 10 * rows["tiny"]["self_ns"] and rows["big"]["self_ns_samples"] == 3
    # The figures are of one call, of which a sample has about a hundred.
    total = sum(row["self_ns"] for row in rows.values())
    assert kernel["kernel_ns"] / 5 < total < kernel["kernel_ns"] * 5
    assert rows["random"]["binary"] == "libc.so.6"
