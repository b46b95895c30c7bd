"""Declare the flags that say how Runs are compared and gated."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.declaring import Option
from optstat.cli.flags.gating import GateFlags
from optstat.cli.flags.output import Top
from optstat.cli.flags.selecting import SelectionFlags
from optstat.compare.plan import DiffPlan
from optstat.model.catalog import MIN_EFFECT
from optstat.model.errors import OptstatError

if TYPE_CHECKING:
    from optstat.model.run import Run

Trust = Annotated[
    bool, Option("--trust", help="Run the compile commands of a Run that is not your own, without asking.")
]

NoRenames = Annotated[
    bool, Option("--no-renames", help="Match functions and variables by name alone, and pair no others.")
]

Pair = Annotated[
    list[str] | None,
    Option(
        "--pair",
        metavar="OLD=NEW",
        help="Compare the rows that match the regular expression OLD with those that match NEW, and are "
        "otherwise named alike. With one input, compare these two families of its rows. Repeatable.",
    ),
]


@dataclass(frozen=True)
class EffectFlags:
    """An EffectFlags holds --min-effect, which says when a change of a noisy metric counts."""

    min_effect: Annotated[
        str,
        Option("--min-effect", metavar="PERCENT", help="The smallest change of a noisy metric that counts."),
    ] = f"{MIN_EFFECT:.0%}"

    def share(self) -> float:
        """Return --min-effect, the smallest change that counts, as a fraction: `2%` gives 0.02."""
        return parse_share("--min-effect", self.min_effect)


@dataclass(frozen=True, kw_only=True)
class DiffFlags:
    """A DiffFlags holds the flags of every command that ends by printing a diff."""

    top: Top = None
    selecting: SelectionFlags
    effect: EffectFlags
    why: Annotated[
        bool,
        Option("--why", help="Group the change in code size by its causes, or equal changes in LLVM IR."),
    ] = False
    weight: Annotated[
        str | None,
        Option(
            "--weight",
            metavar="PROFILE",
            help="Put the changed functions that run in this profile first, and weight perf_score by it.",
        ),
    ] = None
    no_renames: NoRenames = False
    pair: Pair = None
    gate: GateFlags

    def plan(self) -> DiffPlan:
        """Check the flags, load the limits on regressions, and return the plan of what the diff is to do.

        A command calls this before it reads or measures, so that a mistake in a flag shows at once.
        """
        if self.selecting.match is not None:
            self.selecting.selection()  # This checks --match. Without one, Polars need not load yet.
        return DiffPlan(
            tables=self.selecting.tables or (),
            metrics=self.selecting.metrics or (),
            match=self.selecting.match,
            by=self.selecting.by or (),
            min_effect=self.effect.share(),
            weight=None if self.weight is None else _profile(self.weight),
            renames=not self.no_renames,
            pair=parse_pairs(self.pair),
            rules=self.gate.rules(),
            explains_size=self.why,
        )


def _profile(source: str) -> "Run":
    """Read the input that --weight names. Raise if it is no profile, before anything slow is done."""
    from optstat.compare.weights.shares import Weights
    from optstat.formats.library import read

    profile = read(source)
    Weights.of(profile)
    return profile


def parse_pairs(texts: list[str] | None) -> dict[str, str]:
    """Return the patterns of --pair as a map from each OLD to its NEW.

    The middle `=` parts them, so that `T=I32=T=I64` works. One that is written `\\=` never does.
    """
    pairs: dict[str, str] = {}
    for text in texts or ():
        parts = [part.replace("\\=", "=") for part in re.split(r"(?<!\\)=", text)]
        middle = len(parts) // 2
        old, new = "=".join(parts[:middle]), "=".join(parts[middle:])
        if len(parts) % 2 or not old or not new:
            raise OptstatError(f"--pair {text}: expected OLD=NEW, with \\= for any other = that only one has")
        if pairs.setdefault(old, new) != new:
            raise OptstatError(f"--pair {text}: '{old}' is paired twice")
    return pairs


def parse_share(flag: str, text: str) -> float:
    """Return the fraction that a text such as `5%` or `0.05` stands for. An error names the `flag`."""
    parts = re.fullmatch(r"\s*(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE]-\d+)?)\s*(?P<percent>%?)\s*", text)
    if parts and parts["percent"]:
        return float(parts["number"]) / 100
    if parts and float(parts["number"]) < 1:  # A bare 5 was more likely meant as 5% than as 500%.
        return float(parts["number"])
    raise OptstatError(f"{flag} {text}: expected a percentage such as 5%, or a fraction below 1 such as 0.05")
