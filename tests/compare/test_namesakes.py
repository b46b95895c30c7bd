"""Statics of one name in a file that does not say which source each came from."""

import pytest

from support import Diff, sh, write

BODIES = {"small": "*p = 1;", "large": "p[0] = p[1] % 7; p[2] = p[3] % 11;", "third": "p[4] = p[5] * 3;"}
LINK = "clang --target=wasm32 -O1 -nostdlib -Wl,--no-entry,--export-all"


def program(folder, order, flags="", **bodies):
    for name in order:
        body = (BODIES | bodies)[name]
        write(
            f"{name}.c",
            f"static __attribute__((noinline)) void init(volatile int *p) {{ {body} }} void {name}(int *p) {{ init(p); }}",
        )
    sh(f"mkdir {folder} && {LINK} {flags} {' '.join(f'{name}.c' for name in order)} -o {folder}/p.wasm")
    return f"{folder}/p.wasm"


def changes(base, head):
    rows = Diff(base, head, "--table", "function").rows("code_bytes")
    return sorted(row["verdict"] for row in rows if row["key"]["name"] == "init")


def test_the_order_of_linking_changes_nothing_and_a_new_namesake_is_added():
    base = program("base", ["small", "large"])
    assert changes(base, program("swapped", ["large", "small"])) == []
    assert changes(base, program("more", ["third", "small", "large"])) == ["only_head"]


@pytest.mark.parametrize(("flags", "grown"), [("", ["small"]), ("-g", ["small", "large"])])
def test_a_namesake_that_moved_and_grew_is_paired_with_itself(flags, grown):
    base = program("base", ["small", "large"], flags)
    head = program("head", ["large", "small"], flags, **{name: BODIES[name] + "p[9] = 2;" for name in grown})
    assert changes(base, head) == ["regressed"] * len(grown)
