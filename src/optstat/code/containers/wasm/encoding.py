"""Read the numbers, names and types of which WebAssembly's binary format is made."""

from collections.abc import Callable

from optstat.code.containers.image import name_text
from optstat.model.errors import OptstatError

LONGEST_NUMBER = 10  # bytes of LEB128, which hold 64 bits
EMPTY_BLOCK = 0x40
ABSTRACT_HEAP_TYPES = dict(
    enumerate(
        [
            "exn",
            "array",
            "struct",
            "i31",
            "eq",
            "any",
            "extern",
            "func",
            "none",
            "noextern",
            "nofunc",
            "noexn",
        ],
        0x69,
    )
)
PLAIN_VALUE_TYPES = {
    **dict(enumerate(("v128", "f64", "f32", "i64", "i32"), 0x7B)),
    **{code: f"{name}ref" for code, name in ABSTRACT_HEAP_TYPES.items()},
}
REFERENCE_PREFIXES = {0x63: "ref null", 0x64: "ref"}

# A TypeNamer gives the text that stands for the type with some index.
TypeNamer = Callable[[int], str]


class Cursor:
    """A Cursor reads the fields of one part of a file, from `at` up to `end`. `what` names that part."""

    __slots__ = ("at", "data", "end", "what")

    def __init__(self, data: bytes | memoryview, what: str, at: int = 0, end: int | None = None) -> None:
        self.data = data
        self.what = what
        self.at = at
        self.end = len(data) if end is None else end

    @property
    def left(self) -> int:
        """Return the number of bytes that are still to be read."""
        return self.end - self.at

    def error(self, problem: str) -> OptstatError:
        """Return the error for a problem with the bytes that were just read."""
        return OptstatError(f"truncated or damaged: {self.what} {problem} at byte {self.at:,}")

    def unknown(self, field: str, code: int) -> OptstatError:
        """Return the error for a code that was just read, and that no version known here assigns."""
        return OptstatError(
            f"damaged, or newer than optstat: {self.what} has the {field} {code:#x} before byte {self.at:,}"
        )

    def peek(self) -> int:
        """Return the next byte, and stay before it."""
        if self.at >= self.end:
            raise self.error("ends early")
        return self.data[self.at]

    def byte(self) -> int:
        """Read one byte."""
        value = self.peek()
        self.at += 1
        return value

    def number(self) -> int:
        """Read an unsigned number in LEB128."""
        value = shift = 0
        while shift < 7 * LONGEST_NUMBER:
            if self.at >= self.end:
                raise self.error("ends early")
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7
        raise self.error("has an overlong number")

    def signed(self) -> int:
        """Read a signed number in LEB128."""
        start = self.at
        value = self.number()
        return value - ((self.data[self.at - 1] & 0x40) << 7 * (self.at - start) - 6)

    def items(self) -> range:
        """Read the length of a list, and return the indexes of its items, each of which takes some bytes."""
        count = self.number()
        if count > self.left:
            raise self.error(f"lists {count:,} items in {self.left:,} bytes")
        return range(count)

    def take(self, size: int) -> bytes:
        """Read `size` bytes."""
        start = self._skip(size, "a field")
        return bytes(self.data[start : self.at])

    def name(self) -> str:
        """Read a name behind its length."""
        return name_text(self.take(self.number()))

    def part(self, what: str) -> "Cursor":
        """Read a length, step over that many bytes, and return a Cursor for them that is called `what`."""
        start = self._skip(self.number(), what)
        return Cursor(self.data, what, start, self.at)

    def heap_type(self, name_of: TypeNamer) -> str:
        """Read what a reference points at, and return it as text."""
        if self.peek() & 0xC0 != 0x40:
            return name_of(self.number())
        if (code := self.byte()) not in ABSTRACT_HEAP_TYPES:
            raise self.unknown("heap type", code)
        return ABSTRACT_HEAP_TYPES[code]

    def value_type(self, name_of: TypeNamer) -> str:
        """Read the type of a value, and return it as text, such as `i32` or `(ref null func)`."""
        code = self.byte()
        if code in PLAIN_VALUE_TYPES:
            return PLAIN_VALUE_TYPES[code]
        if code not in REFERENCE_PREFIXES:
            raise self.unknown("value type", code)
        return f"({REFERENCE_PREFIXES[code]} {self.heap_type(name_of)})"

    def value_types(self, name_of: TypeNamer) -> str:
        """Read a list of value types, and return them with commas between."""
        return ", ".join([self.value_type(name_of) for _ in self.items()])

    def locals(self, name_of: TypeNamer) -> str:
        """Read the declarations that open a function's body, and return text such as `3 i32, 1 f64`."""
        return ", ".join([f"{self.number()} {self.value_type(name_of)}" for _ in self.items()])

    def _skip(self, size: int, what: str) -> int:
        """Step over `size` bytes that hold `what`, and return where they start."""
        if size > self.left:
            raise self.error(f"has only {self.left:,} of the {size:,} bytes of {what}")
        self.at += size
        return self.at - size
