"""Define the histogram that counts ops (instructions) in seven categories, as the Vyre project does."""

from dataclasses import astuple, dataclass, fields

from optstat.model.errors import OptstatError

_MOST_PER_CATEGORY = 2**32 - 1
SHORT_NAMES = ("lit", "arith", "mem", "cf", "sg", "bi", "other")


@dataclass(frozen=True)
class OpHistogram:
    """An OpHistogram counts the ops of some code by category. Its fields are a function's `ops_` metrics."""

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
        """Return the number of ops in all categories together."""
        return sum(astuple(self))

    @property
    def is_empty(self) -> bool:
        """Return whether there are no ops at all."""
        return not self.total

    @property
    def dominant(self) -> tuple[str, int] | None:
        """Return the name and the count of the largest category, or None if there are no ops.

        Of equal categories, the one that is declared first wins.
        """
        if self.is_empty:
            return None
        return max(zip(CATEGORIES, astuple(self), strict=True), key=lambda pair: pair[1])

    @property
    def is_memory_bound(self) -> bool:
        """Return whether more than half of the ops are memory ops."""
        return 2 * self.memory > self.total

    @property
    def is_arithmetic_bound(self) -> bool:
        """Return whether more than half of the ops are arithmetic ops."""
        return 2 * self.arithmetic > self.total

    def merge(self, other: "OpHistogram") -> "OpHistogram":
        """Return the sum of two histograms. As in Vyre, the count of each category stops at 2**32 - 1."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return OpHistogram(*(min(sum(pair), _MOST_PER_CATEGORY) for pair in pairs))

    def format_short(self) -> str:
        """Return the counts on one line, such as `3 ops: lit=1 arith=2 mem=0 cf=0 sg=0 bi=0 other=0`."""
        counts = (f"{name}={count}" for name, count in zip(SHORT_NAMES, astuple(self), strict=True))
        return f"{self.total} ops: {' '.join(counts)}"

    def __str__(self) -> str:
        return self.format_short()


CATEGORIES = tuple(field.name for field in fields(OpHistogram))
