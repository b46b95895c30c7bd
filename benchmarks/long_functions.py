"""`explain` of one very long function, beside that of one a quarter as long."""

import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import OPTSTAT, Command, Figure, ratio, side_by_side, times

COUNT = 4000
MOST_GROWTH = 5


def row_of_loops(count: int, extra: str) -> str:
    return "".join(
        f"mov ${n}, %ecx\n1: add ${n}, %eax\n{extra * (n % 7 == 0)}dec %ecx\njne 1b\n" for n in range(count)
    )


def nest(count: int, extra: str) -> str:
    heads = "".join(f".L{n}: add ${n}, %eax\nmov %eax, %edx\n{extra * (n % 7 == 0)}" for n in range(count))
    return heads + "".join(f"dec %ecx\njne .L{n}\n" for n in reversed(range(count)))


def interpreter(count: int, extra: str) -> str:
    dispatch = "movzbl (%rdi), %ecx\ninc %rdi\njmp *(%rsi,%rcx,8)\n"
    cases = (f"add ${n}, %eax\nmov %eax, -8(%rsp)\n{extra * (n % 7 == 0)}" for n in range(count))
    return dispatch + "".join(case + dispatch for case in cases)


def explaining(body: Callable[[int, str], str], count: int, scratch: Path) -> Command:
    objects = [scratch / f"{body.__name__}-{count}-{side}.o" for side in ("base", "head")]
    for path, extra in zip(objects, ("", "imul %ecx, %eax\n"), strict=True):
        text = f".globl f\n.type f, @function\nf:\n{body(count, extra)}ret\n.size f, .-f\n"
        subprocess.run(["as", "-o", path], input=text.encode(), check=True)
    return [*OPTSTAT, "explain", *objects, "f"]


def measure(scratch: Path) -> Iterator[Figure]:
    subjects = {
        f"{COUNT:,} loops in a row": row_of_loops,
        f"{COUNT:,} nested loops": nest,
        f"an interpreter of {5 * COUNT:,} instructions": interpreter,
    }
    for subject, body in subjects.items():
        commands = (explaining(body, count, scratch) for count in (COUNT, COUNT // 4))
        long, short = side_by_side(*commands, rounds=3)
        growth = ratio(long, short)
        yield Figure(
            f"`explain` of {subject}, beside a quarter as many",
            f"{growth:.1f}x ({times(long, short)})",
            f"{MOST_GROWTH}x or less",
            growth <= MOST_GROWTH,
        )
