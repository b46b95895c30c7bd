"""`profile --format iree-jsonl` of five million events, beside the program that it replaces."""

import struct
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

EVENTS = 5_000_000
TARGETS = {4096: 1.5, 8: 2.5}  # by the events in a chunk
# A kernel gives four rows: for its function and for its command, on the device and on the host.
KERNELS = (64, 3000)
BUFFERS = 4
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
    for kernels, (per_chunk, target) in product(KERNELS, TARGETS.items()):
        subprocess.run([sys.executable, __file__, str(kernels), str(per_chunk)], cwd=scratch, check=True)
        output, expected = (
            subprocess.check_output(each, cwd=scratch, stderr=subprocess.DEVNULL)
            for each in (command, peer_command)
        )
        if output != expected:
            raise AssertionError("the two outputs differ")
        ours, peer = side_by_side(command, peer_command, rounds=7, cwd=scratch)
        cost, memory = ratio(ours, peer), ours.peak_bytes / peer.peak_bytes
        rows = len(output.splitlines()) - 1
        what = (
            f"`profile --format iree-jsonl` of 5 million events that give {rows:,} rows, "
            f"{per_chunk:,} a chunk, beside `iree-profile`"
        )
        yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", f"{target}x or less", cost <= target)
        sizes = f"{ours.peak_bytes >> 20} MiB against {peer.peak_bytes >> 20} MiB"
        yield Figure("the same, peak memory", f"{memory:.2f}x ({sizes})", "0.5x or less", memory <= 0.5)


def chunk_header(family: str, payload_bytes: int) -> bytes:
    """Return what comes before the payload in a chunk of this family."""
    content = f"application/vnd.iree.hal.profile.{family}".encode()
    length = 104 + len(content) + payload_bytes
    return struct.pack("<QQ40xIII32xH2x", length, payload_bytes, 104, len(content), 0, 2) + content


def metadata(kernels: int) -> bytes:
    """Return the chunks that name the kernels, and that give the rate of the device's clock."""
    names = (f"main$async_dispatch_{n}_matmul_{n % 7 + 1}x4096x1024_f16".encode() for n in range(kernels))
    functions = b"".join(
        struct.pack("<I4xQI24xI16x", 64 + len(name), 1, n, len(name)) + name for n, name in enumerate(names)
    )
    clocks = b"".join(struct.pack("<II16xQQ32x", 72, 3, 12 * 10**n, 10**n * 25) for n in (9, 12))
    payloads = {"executable-functions": functions, "clock-correlations": clocks}
    return b"".join(chunk_header(family, len(payload)) + payload for family, payload in payloads.items())


def write_bundle(kernels: int, per_chunk: int) -> None:
    """Write b.ireeprof, in which the four families take turns, as in a real capture."""
    import numpy as np

    generator, chunks = np.random.default_rng(0), 8192 // per_chunk
    with open("b.ireeprof", "wb") as stream:
        stream.write(b"IRPF" + struct.pack("<HHIIQ", 1, 6, 24, 0, 0) + metadata(kernels))
        for _ in range(-(-EVENTS // (len(FAMILIES) * chunks * per_chunk))):
            count, records = chunks * per_chunk, []
            function, start = (
                generator.integers(0, kernels, count),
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
                header = chunk_header(name, size * per_chunk)
                records += [
                    np.tile(np.frombuffer(header, np.uint8), (chunks, 1)),
                    items.view(np.uint8).reshape(chunks, -1),
                ]
            stream.write(np.hstack(records))
        length = stream.tell()
        stream.seek(16)
        stream.write(struct.pack("<Q", length))


if __name__ == "__main__":
    write_bundle(*map(int, sys.argv[1:]))
