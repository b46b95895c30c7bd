"""Define where the fields of an IREE bundle's records and items lie, and what their type numbers mean."""

import struct
from typing import NamedTuple

import numpy as np

MAGIC = b"IRPF"
KNOWN_MINOR = 6  # the newest minor version of the format that these layouts follow
NONE = 0xFFFFFFFF  # in a 32-bit index, means that there is none
U64_MAX = 2**64 - 1
CHUNK = 2  # the type of a record that carries items


def _layout(size: int, fields: str) -> np.dtype[np.void]:
    """Return the NumPy type of a little-endian structure of `size` bytes.

    `fields` lists its fields as `name:offset:type`, separated by spaces, as in `major:4:u2 minor:6:u2`.
    """
    names, offsets, kinds = zip(*(field.split(":") for field in fields.split()), strict=True)
    return np.dtype(
        {
            "names": names,
            "offsets": [*map(int, offsets)],
            "formats": [f"<{kind}" for kind in kinds],
            "itemsize": size,
        }
    )


# Two 32-bit fields that always go together are read as one: `place` is the device and then the queue, and
# `command` is the command's index and then the function.
FILE_HEADER = _layout(24, "major:4:u2 minor:6:u2 header_length:8:u4 flags:12:u4 file_length:16:u8")
RECORD = _layout(
    104,
    "length:0:u8 payload_length:8:u8 header_length:56:u4 type_length:60:u4 name_length:64:u4 place:68:u8 "
    "dropped:88:u8 status:96:u4 record_type:100:u2 flags:102:u2",
)
# A function has its size, its executable, its ordinal, and the length of the name that follows.
FUNCTION = struct.Struct("<I4xQI24xI16x")


class ItemFamily(NamedTuple):
    """An ItemFamily is a kind of payload: its content type, and the layout of one item.

    `item` is None where items vary in size.
    """

    content_type: bytes
    item: np.dtype[np.void] | None


def _family(suffix: str, size: int = 0, fields: str = "") -> ItemFamily:
    """Describe one kind of item in an IREE profile, whose content type ends in `suffix`.

    `size` is the size of one item in bytes, or 0 if that varies. `fields` lists the fields of a fixed-size
    item as `name:offset:type`, separated by spaces.
    """
    return ItemFamily(
        f"application/vnd.iree.hal.profile.{suffix}".encode(), _layout(size, fields) if size else None
    )


DISPATCHES = _family(
    "dispatch-events", 88, "buffer:24:u8 executable:32:u8 command:40:u8 start:72:u8 end:80:u8"
)
DEVICE_QUEUE = _family(
    "queue-device-events",
    96,
    "type:4:u4 buffer:32:u8 bytes:56:u8 place:64:u8 operations:72:u4 start:80:u8 end:88:u8",
)
HOST_QUEUE = _family(
    "queue-events",
    104,
    "type:4:u4 start:24:i8 buffer:40:u8 place:64:u8 operations:84:u4 bytes:88:u8 end:96:i8",
)
HOST_EXECUTION = _family(
    "host-execution-events",
    152,
    "type:4:u4 buffer:32:u8 executable:40:u8 place:64:u8 command:72:u8 start:104:i8 end:112:i8 bytes:120:u8 "
    "tiles:128:u8 tile_ns:136:i8 operations:144:u4",
)
MEMORY = _family("memory-events", 160, "type:4:u4 place:64:u8 bytes:104:u8")
CLOCKS = _family(
    "clock-correlations", 72, "flags:4:u4 device:8:u4 tick:24:u8 cpu_ns:32:u8 begin:56:i8 end:64:i8"
)
FUNCTIONS = _family("executable-functions")
EVENTS = (DISPATCHES, DEVICE_QUEUE, HOST_QUEUE, HOST_EXECUTION, MEMORY)
FAMILIES = (*EVENTS, CLOCKS, FUNCTIONS)
# Chunks of these types only describe what ran or, as regions do, divide a command buffer's time once more.
DESCRIPTIONS = frozenset(
    _family(suffix).content_type
    for suffix in (
        *("session", "devices", "queues", "executables", "executable-exports", "executable-code-objects"),
        *("executable-code-object-loads", "command-buffers", "command-operations", "event-relationships"),
        *("counter-sets", "counters", "device-metric-sources", "device-metric-descriptors"),
        "command-region-events",
    )
)

_QUEUE_TYPES = "barrier dispatch execute copy fill update read write alloca dealloca host_call"
_MEMORY_TYPES = """slab_acquire slab_release pool_reserve pool_materialize pool_release pool_wait queue_alloca
    queue_dealloca buffer_allocate buffer_free buffer_import buffer_unimport"""
QUEUE_TYPES = dict(enumerate(_QUEUE_TYPES.split(), 1))
MEMORY_TYPES = dict(enumerate(_MEMORY_TYPES.split(), 1))
