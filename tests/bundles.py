"""Write .ireeprof bundles, and ask the real iree-profile about them."""

import struct
import subprocess
from importlib.util import find_spec
from pathlib import Path

from support import lacking

PREFIX = b"application/vnd.iree.hal.profile."
NONE = 2**32 - 1
# The size of an item, and the offset and struct code of each field.
LAYOUTS = {
    "dispatch-events": (88, "buffer:24Q executable:32Q index:40I function:44I start:72Q end:80Q"),
    "queue-device-events": (
        96,
        "type:4I buffer:32Q bytes:56Q device:64I queue:68I operations:72I start:80Q end:88Q",
    ),
    "queue-events": (
        104,
        "type:4I start:24q buffer:40Q device:64I queue:68I operations:84I bytes:88Q end:96q",
    ),
    "host-execution-events": (
        152,
        "type:4I buffer:32Q executable:40Q device:64I queue:68I index:72I function:76I start:104q end:112q bytes:120Q tiles:128Q tile_ns:136q operations:144I",
    ),
    "memory-events": (160, "type:4I device:64I queue:68I bytes:104Q"),
    "clock-correlations": (72, "flags:4I device:8I tick:24Q cpu_ns:32Q begin:56q end:64q"),
}


def fields_of(family):
    return {
        name: (int(place[:-1]), place[-1])
        for name, place in (field.split(":") for field in LAYOUTS[family][1].split())
    }


def item(family, **values):
    data = bytearray(struct.pack("<I", LAYOUTS[family][0]).ljust(LAYOUTS[family][0], b"\0"))
    for name, value in values.items():
        offset, code = fields_of(family)[name]
        struct.pack_into(f"<{code}", data, offset, value)
    return bytes(data)


def function(executable, ordinal, name, slack=0):
    return (
        struct.pack("<I4xQI24xI16x", 64 + len(name) + slack, executable, ordinal, len(name))
        + name
        + bytes(slack)
    )


def record(family, payload, *, device=0, queue=0, dropped=0, kind=2, name=b"driver", extra=0):
    content = PREFIX + family.encode()
    length = 104 + extra + len(content) + len(name) + len(payload)
    header = struct.pack(
        "<QQ40xIIIII12xQ4xH2x",
        length,
        len(payload),
        104 + extra,
        len(content),
        len(name),
        device,
        queue,
        dropped,
        kind,
    )
    return header + bytes(extra) + content + name + payload


def bundle(records, *, minor=6, is_finished=True, extra=0):
    body = bytes(extra) + b"".join(records)
    return b"IRPF" + struct.pack("<HHIIQ", 1, minor, 24 + extra, 0, (24 + len(body)) * is_finished) + body


def kernels(path, durations, *, executable=1, ticks=False, clock=(), **options):
    """A bundle in which each named kernel has these durations."""
    family, records = "dispatch-events" if ticks else "host-execution-events", []
    for ordinal, (name, values) in enumerate(durations.items()):
        events = (
            item(family, executable=executable, function=ordinal, start=1000, end=1000 + int(value))
            for value in values
        )
        records += [
            record("executable-functions", function(executable, ordinal, name.encode())),
            record(family, b"".join(events)),
        ]
    samples = b"".join(item("clock-correlations", flags=3, tick=tick, cpu_ns=ns) for tick, ns in clock)
    Path(path).write_bytes(bundle([*records, record("clock-correlations", samples)], **options))
    return path


def real_statistics(path, format):
    """None if it refuses."""
    wheel = find_spec("iree") and find_spec("iree._runtime_libs")
    if not wheel:
        lacking("iree-base-runtime")
    done = subprocess.run(
        [Path(wheel.origin).with_name("iree-profile"), "statistics", f"--format={format}", path],
        capture_output=True,
    )
    assert done.returncode in (0, 1)
    return None if done.returncode else done.stdout
