"""The op histogram of seven categories, as Vyre defines it."""

from dataclasses import astuple, dataclass, fields

from optstat.model.errors import OptstatError

_MOST = 2**32 - 1
SHORT_NAMES = ("lit", "arith", "mem", "cf", "sg", "bi", "other")


@dataclass(frozen=True)
class OpHistogram:
    """How many ops of each category some code has. The `ops_` metrics of a function are its fields."""

    literal: int = 0
    arithmetic: int = 0
    memory: int = 0
    control_flow: int = 0
    subgroup: int = 0
    builtin: int = 0
    other: int = 0

    def __post_init__(self) -> None:
        for name in CATEGORIES:
            if type(count := getattr(self, name)) is not int or count < 0:
                raise OptstatError(f"{name} must be a whole number of 0 or more, not {count!r}")

    @property
    def total(self) -> int:
        return sum(astuple(self))

    @property
    def is_empty(self) -> bool:
        return not self.total

    @property
    def dominant(self) -> tuple[str, int] | None:
        """The largest category with its count; of equal ones, the earliest."""
        return (
            None
            if self.is_empty
            else max(zip(CATEGORIES, astuple(self), strict=True), key=lambda pair: pair[1])
        )

    @property
    def is_memory_bound(self) -> bool:
        """Whether more than half of the ops are memory ops."""
        return 2 * self.memory > self.total

    @property
    def is_arithmetic_bound(self) -> bool:
        return 2 * self.arithmetic > self.total

    def merge(self, other: "OpHistogram") -> "OpHistogram":
        """The sum. As in Vyre, each category stops at 2**32 - 1."""
        return OpHistogram(*(min(a + b, _MOST) for a, b in zip(astuple(self), astuple(other), strict=True)))

    def format_short(self) -> str:
        counts = (f"{name}={count}" for name, count in zip(SHORT_NAMES, astuple(self), strict=True))
        return f"{self.total} ops: {' '.join(counts)}"

    def __str__(self) -> str:
        return self.format_short()


CATEGORIES = tuple(field.name for field in fields(OpHistogram))
