"""`replay` of 2,000 files from the cache beside a cold one, and on a cluster beside the local pool."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from clusters import cluster
from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

FILES, FILES_ON_CLUSTER = 2000, 500
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "shared.h"
long sum{n}(const int *a, int n) {{ long s = 0; for (int i = 0; i < n; i++) s += a[i] * {n}; return s; }}
char *copy{n}(const char *text) {{ char *own = malloc(strlen(text) + {n} + 1); return strcpy(own, text); }}
void tell{n}(int *a, int n) {{ while (n--) if (a[n] % SHARED == {n} % 7) printf("%ld", sum{n}(a, n)); }}
"""


def _replay(folder: Path, count: int) -> list[str | Path]:
    folder.mkdir()
    (folder / "shared.h").write_text("#define SHARED 7\n")
    for number in range(count):
        (folder / f"f{number}.c").write_text(SOURCE.format(n=number))
    return [*OPTSTAT, "replay", folder, "--with=a=gcc -O2", "--with=b=gcc -O3", "--force"]


def measure(scratch: Path) -> Iterator[Figure]:
    replay = _replay(scratch / "large", FILES)
    (cold,) = side_by_side(replay, rounds=1, cwd=scratch)
    (cached,) = side_by_side(replay, rounds=3, cwd=scratch)
    speed = cold.median / cached.median
    what = f"`replay` of {FILES:,} small files under two systems from the cache, beside a cold one"
    # Each source is preprocessed, which is much of so small a compile. replay_overhead.py has the target.
    yield Figure(what, f"{speed:.1f}x faster ({times(cached, cold)})", "", None)

    if not find_spec("distributed"):
        raise Unavailable("the cluster extra")
    replay, cores = [*_replay(scratch / "small", FILES_ON_CLUSTER), "--no-cache"], os.cpu_count()
    with cluster([{}] * cores) as (address, _):
        ours, peer = side_by_side([*replay, "--cluster", address], replay, rounds=3, cwd=scratch)
    what = (
        f"`replay` of {FILES_ON_CLUSTER} of them on {cores} workers, beside the local pool on the same cores"
    )
    yield Figure(
        what, f"{ratio(ours, peer):.2f}x ({times(ours, peer)})", "1.25x or less", ratio(ours, peer) <= 1.25
    )
