"""`replay` of a real project, beside the same compiles under xargs and beside a replay from the cache."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

LEVELS = ("O2", "O3")


def measure(scratch: Path) -> Iterator[Figure]:
    if "CORPUS" not in os.environ:
        raise Unavailable("CORPUS, a folder of C files that compile without flags, such as Lua's src/")
    corpus, jobs = Path(os.environ["CORPUS"]).resolve(), str(os.cpu_count())
    # The peer gets the same order as replay: largest first.
    sources = sorted(corpus.rglob("*.c"), key=lambda source: -source.stat().st_size)
    compiles = [
        (f"-{level}", str(source), f"-o{level}-{n}.o") for n, source in enumerate(sources) for level in LEVELS
    ]
    (scratch / "compiles").write_text("\0".join(word for words in compiles for word in words))
    bare = ["xargs", "-0", "-a", "compiles", "-n", "3", "-P", jobs, "gcc", "-c"]
    replay = [*OPTSTAT, "replay", corpus, "-j", jobs, *(f"--with={level}=gcc -{level}" for level in LEVELS)]
    cold = ["sh", "-c", 'rm -rf "$OPTSTAT_CACHE_DIR"; exec "$@"', "sh", *replay]
    # Each cold replay fills the cache for the next.
    ours, cached, peer = side_by_side(cold, replay, bare, rounds=5, cwd=scratch)
    overhead, speed = ratio(ours, peer), ratio(ours, cached)
    what = f"`replay` of {len(sources)} files under two systems, beside the bare compiles at `-j {jobs}`"
    yield Figure(what, f"{overhead:.2f}x ({times(ours, peer)})", "1.2x or less", overhead <= 1.2)
    what = "the same from the cache, beside a cold one"
    yield Figure(what, f"{speed:.1f}x faster ({times(cached, ours)})", "6x or more", speed >= 6)
