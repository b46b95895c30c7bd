"""`diff` of two libraries with 20,000 unmatched functions each, beside the same with --no-renames."""

import random
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, ratio, side_by_side, times

FUNCTIONS = 20_000
REGISTERS = ("rax", "rdi", "rsi", "rdx", "rcx", "rbx", "rbp", "r8", "r12", "r13")
# About as common as in what gcc emits.
INSTRUCTIONS = {
    "mov {a}, {b}": 20,
    "mov {a}, [{b} + {offset}]": 18,
    "mov [{b} + {offset}], {a}": 10,
    "mov {a}, {number}": 6,
    "lea {a}, [{b} + {offset}]": 6,
    "call {{{callee}}}": 7,
    "test {a}, {a}; je 1f": 6,
    "cmp {a}, {number}; ja 1f": 4,
    "add {a}, {number}": 4,
    "sub {a}, {b}": 2,
    "xor {a}, {a}": 3,
    "and {a}, {number}": 1,
    "shl {a}, 3": 1,
    "imul {a}, {b}": 1,
    "movzx {a}, byte ptr [{b} + {offset}]": 2,
}
Naming = Callable[[int, int], str]  # from a side and a function's number to its symbol


def unrelated_name(side: int, number: int) -> str:
    return f"{('old', 'new')[side]}_{number * (7, 11)[side] % FUNCTIONS}"


def other_signature(side: int, number: int) -> str:
    """`void lib::v1::detail::Part7<int>::step12<char>(int, char const*)`, and then in v2 with a `long`."""
    scopes = ("lib", f"v{side + 1}", "detail", f"Part{number // 20}")
    method = f"step{number % 20}"
    nested = "".join(f"{len(scope)}{scope}" for scope in scopes)
    return f"_ZN{nested}IiE{len(method)}{method}IcEEv{'il'[side]}PKc"


CASES: dict[str, tuple[Naming, bool]] = {
    "all renamed and a third edited": (unrelated_name, True),
    "none related": (unrelated_name, False),
    "C++ templates with other signatures": (other_signature, True),
}


def measure(scratch: Path) -> Iterator[Figure]:
    for case, (naming, is_related) in CASES.items():
        write_libraries(scratch, naming, is_related)
        for side in ("base", "head"):
            subprocess.run(
                [*OPTSTAT, "show", f"{side}.so", "-o", side, "--force"],
                cwd=scratch,
                check=True,
                capture_output=True,
            )
        for kind, inputs in (("libraries", ["base.so", "head.so"]), ("stored Runs", ["base", "head"])):
            command = [*OPTSTAT, "diff", *inputs]
            ours, plain = side_by_side(command, [*command, "--no-renames"], rounds=5, cwd=scratch)
            cost = ratio(ours, plain)
            what = f"`diff` of {kind}, 20,000 unmatched functions a side, {case}, beside `--no-renames`"
            yield Figure(what, f"{cost:.2f}x ({times(ours, plain)})", "2x or less", cost <= 2)


def write_libraries(folder: Path, naming: Naming, is_related: bool) -> None:
    """Assemble base.so and head.so. Sizes are log-normal, and a few functions get most of the calls."""
    chance = random.Random(1)

    def instructions(count: int) -> list[str]:
        return [
            template.format(
                a=REGISTERS[int(chance.random() ** 2 * len(REGISTERS))],
                b=REGISTERS[int(chance.random() ** 2 * len(REGISTERS))],
                offset=8 * int(chance.expovariate(0.2)),
                number=int(chance.lognormvariate(2, 2)) % 2**31,
                callee=f"f[{int(chance.random() ** 3 * FUNCTIONS)}]",
            )
            for template in chance.choices(list(INSTRUCTIONS), list(INSTRUCTIONS.values()), k=count)
        ]

    def fresh() -> list[str]:
        return instructions(int(chance.lognormvariate(3.3, 1)))

    def edited(body: list[str]) -> list[str]:
        place, count = chance.randint(0, len(body)), 1 + len(body) // 10
        return [*body[:place], *instructions(2 * count), *body[place + count :]]

    old = [fresh() for _ in range(FUNCTIONS)]
    new = [(edited(body) if chance.random() < 1 / 3 else body) if is_related else fresh() for body in old]
    for side, (stem, bodies) in enumerate((("base", old), ("head", new))):
        names = [naming(side, number) for number in range(FUNCTIONS)]
        lines = [".intel_syntax noprefix", '.section .note.GNU-stack, ""', ".text"]
        for number in chance.sample(range(FUNCTIONS), FUNCTIONS):
            name, body = names[number], "\n".join(bodies[number]).format(f=names)
            lines.append(f".type {name}, @function\n{name}:\n{body}\n1: ret\n.size {name}, . - {name}")
        (folder / f"{stem}.s").write_text("\n".join(lines) + "\n")
        subprocess.run(["cc", "-shared", f"{stem}.s", "-o", f"{stem}.so"], cwd=folder, check=True)
