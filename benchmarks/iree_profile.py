"""`profile --format iree-jsonl` of five million events, beside the program that it replaces."""

import struct
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

EVENTS = 5_000_000
TARGETS = {4096: 1.5, 8: 3}  # by the events in a chunk
FUNCTIONS, BUFFERS = 64, 4
# Each family's item size, and the offsets of its start, its end and the fields that vary.
FAMILIES = {
    "host-execution-events": (
        152,
        {
            "type": 4,
            "buffer": 32,
            "executable": 40,
            "index": 72,
            "function": 76,
            "start": 104,
            "end": 112,
            "tiles": 128,
        },
    ),
    "dispatch-events": (
        88,
        {"buffer": 24, "executable": 32, "index": 40, "function": 44, "start": 72, "end": 80},
    ),
    "queue-events": (104, {"type": 4, "start": 24, "buffer": 40, "bytes": 88, "end": 96}),
    "memory-events": (160, {"type": 4, "bytes": 104}),
}


def measure(scratch: Path) -> Iterator[Figure]:
    wheel = find_spec("iree") and find_spec("iree._runtime_libs")
    if not wheel:
        raise Unavailable("iree-base-runtime")
    # The program itself, without the Python script that the wheel puts before it.
    peer_command = [
        Path(wheel.origin).with_name("iree-profile"),
        "statistics",
        "--format=jsonl",
        "b.ireeprof",
    ]
    command = [*OPTSTAT, "profile", "b.ireeprof", "--format", "iree-jsonl"]
    for per_chunk, target in TARGETS.items():
        subprocess.run([sys.executable, __file__, str(per_chunk)], cwd=scratch, check=True)
        if (
            len(
                {
                    subprocess.check_output(each, cwd=scratch, stderr=subprocess.DEVNULL)
                    for each in (command, peer_command)
                }
            )
            > 1
        ):
            raise AssertionError("the two outputs differ")
        ours, peer = side_by_side(command, peer_command, rounds=7, cwd=scratch)
        cost, memory = ratio(ours, peer), ours.peak_bytes / peer.peak_bytes
        what = (
            f"`profile --format iree-jsonl` of 5 million events, {per_chunk:,} a chunk, beside `iree-profile`"
        )
        yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", f"{target}x or less", cost <= target)
        sizes = f"{ours.peak_bytes >> 20} MiB against {peer.peak_bytes >> 20} MiB"
        yield Figure("the same, peak memory", f"{memory:.2f}x ({sizes})", "0.5x or less", memory <= 0.5)


def write_bundle(per_chunk: int) -> None:
    """The four families take turns, as in a real capture."""
    import numpy as np

    generator, chunks = np.random.default_rng(0), 8192 // per_chunk
    with open("b.ireeprof", "wb") as stream:
        stream.write(b"IRPF" + struct.pack("<HHIIQ", 1, 6, 24, 0, 0))
        for _ in range(-(-EVENTS // (len(FAMILIES) * chunks * per_chunk))):
            count, records = chunks * per_chunk, []
            function, start = (
                generator.integers(0, FUNCTIONS, count),
                generator.integers(10**12, 10**13, count),
            )
            values = {
                "type": function % 4 + 1,
                "buffer": function % BUFFERS + 1,
                "executable": 1,
                "index": function,
                "function": function,
            }
            values |= {
                "start": start,
                "end": start + generator.integers(10**3, 10**6, count),
                "tiles": 16,
                "bytes": 4096,
            }
            for name, (size, offsets) in FAMILIES.items():
                kinds = ["<u4" if field in ("type", "index", "function") else "<u8" for field in offsets]
                items = np.zeros(
                    count,
                    {"names": [*offsets], "offsets": [*offsets.values()], "formats": kinds, "itemsize": size},
                )
                for field in offsets:
                    items[field] = values[field]
                content, payload = f"application/vnd.iree.hal.profile.{name}".encode(), size * per_chunk
                header = (
                    struct.pack(
                        "<QQ40xIII32xH2x", 104 + len(content) + payload, payload, 104, len(content), 0, 2
                    )
                    + content
                )
                records += [
                    np.tile(np.frombuffer(header, np.uint8), (chunks, 1)),
                    items.view(np.uint8).reshape(chunks, -1),
                ]
            stream.write(np.hstack(records))
        length = stream.tell()
        stream.seek(16)
        stream.write(struct.pack("<Q", length))


if __name__ == "__main__":
    write_bundle(int(sys.argv[1]))
