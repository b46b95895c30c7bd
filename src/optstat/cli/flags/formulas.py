"""Declare the flags that add derived metrics and declarations to a Run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from optstat.cli.flags.declaring import Option
from optstat.formulas.preparing import Preparation
from optstat.formulas.tree import Dialect
from optstat.model.errors import OptstatError

# NAME=EXPR, in which a name in backticks may hold any other character.
_NAMED_FORMULA = r"(?:\s*`(?P<quoted>[^`]+)`\s*|(?P<bare>[^=(`]+))=(?P<formula>.*)"
# NAME=NUMBER. An integer with more digits than the store can hold is taken as a float.
_CONSTANT = (
    r"\s*(?P<name>[^=]+?)\s*=\s*"
    r"(?P<number>[-+]?(?:(?P<integer>[0-9]{1,37})|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))\s*"
)

Declare = Annotated[
    list[str] | None,
    Option(
        "--declare",
        metavar="NAME=WORDS",
        help="Say what the input does not say of a metric, as in spills=lower,noisy. The words are lower, "
        "higher or none for the better direction; noisy or exact; sum, mean, min, max or geomean for the "
        "total; unit=UNIT, to which values in another unit are converted; and build for a metric that "
        "describes the build, as compile time does.",
    ),
]


@dataclass(frozen=True)
class FormulaFlags:
    """A FormulaFlags holds --declare and the flags that define derived metrics."""

    declare: Declare = None
    expressions: Annotated[
        list[str] | None,
        Option(
            "--expression",
            "-e",
            metavar="NAME=EXPR",
            help="Compute a metric from a formula, or give just a NAME from --defs. Repeatable.",
        ),
    ] = None
    defs: Annotated[
        list[Path] | None,
        Option(
            "--defs", metavar="FILE", help="Read formulas from a YAML file; without -e, compute them all."
        ),
    ] = None
    constants: Annotated[
        list[str] | None,
        Option("--const", metavar="NAME=VALUE", help="Define a constant for formulas. Repeatable."),
    ] = None

    def preparation(self) -> Preparation:
        """Parse the flags -e, --defs, --const and --declare, and return a Preparation that applies them.

        Its `apply` method changes Runs in two ways. It adds a metric for each of the user's formulas (-e and
        --defs). It also sets the properties that --declare gives to metrics, such as "lower is better". Raise
        if a flag is malformed.
        """
        return self._parse(arch=None, dialect="optstat", estimate=False)

    def _parse(self, *, arch: str | None, dialect: Dialect, estimate: bool) -> Preparation:
        """Parse -e, --defs, --const and --declare, and return a Preparation that applies them to Runs.

        The Preparation adds a metric for each formula, and sets the declared properties of metrics. `arch`
        selects which GPU's formulas to use, and None means the GPU in the input. `dialect` is the language of
        -e. `estimate` lets a mean stand in for per-unit GPU counters that the input lacks. Raise if --const,
        --arch or --estimate is given without any formula.
        """
        declarations = parse_declarations(self.declare)
        if not self.expressions and not self.defs:
            if self.constants or arch or estimate:
                raise OptstatError(
                    "--const, --arch and --estimate are for formulas; add -e NAME=EXPR or --defs FILE"
                )
            return Preparation(None, declarations)
        from optstat.formulas.deriving import Formulas

        constants = dict(map(_parse_constant, self.constants or ()))
        expressions = parse_expressions(self.expressions or ())
        formulas = Formulas.of(expressions, self.defs or (), constants, arch, dialect, estimate)
        words = re.findall(r"`([^`]+)`|(\w+)", " ".join(expressions.values()))
        return Preparation(formulas, declarations, [quoted or bare for quoted, bare in words])


@dataclass(frozen=True)
class InputFormulaFlags(FormulaFlags):
    """An InputFormulaFlags adds the flags for formulas on GPU counters, which only an input file can hold."""

    arch: Annotated[
        str | None,
        Option("--arch", metavar="GFX", help="Use this GPU's formulas [default: the GPU in the input]."),
    ] = None
    dialect: Annotated[Dialect, Option("--dialect", help="The language in which -e is written.")] = "optstat"
    estimate: Annotated[
        bool,
        Option(
            "--estimate",
            help="Where a counter dump has only the sum over hardware units, give each unit the mean. "
            "Such results are marked ~.",
        ),
    ] = False

    def preparation(self) -> Preparation:
        """Parse the user's formulas and --declare flags, and return a Preparation that applies them to Runs.

        Its `apply` method adds a metric for each formula from -e or --defs. It also sets the properties that
        --declare gives to metrics, such as "lower is better". Raise if a flag is malformed.

        Three more flags affect the formulas. --dialect names the language of -e. --arch selects which GPU's
        formulas to use. --estimate lets a mean stand in for per-unit GPU counters that the input lacks.
        """
        return self._parse(arch=self.arch, dialect=self.dialect, estimate=self.estimate)


def parse_expressions(expressions: Sequence[str]) -> dict[str, str]:
    """Parse the values of the -e flags, and return a dict from each formula's name to its text.

    `ratio=a/b` gives `{"ratio": "a/b"}`, and a bare `a/b` gives `{"a/b": "a/b"}`. Raise if two different
    formulas have the same name.
    """
    formulas: dict[str, str] = {}
    for text in expressions:
        if parts := re.fullmatch(_NAMED_FORMULA, text, re.DOTALL):
            name, formula = parts["quoted"] or parts["bare"].strip(), parts["formula"]
        else:
            name = formula = text.strip()
        if formulas.setdefault(name, formula) != formula:
            raise OptstatError(f"-e {name}: two formulas have this name; rename one")
    return formulas


def parse_declarations(texts: Sequence[str] | None) -> dict[str, str]:
    """Parse --declare values such as `spills=lower,noisy`, and map each metric's name to the text after `=`.

    If a metric is declared more than once, its texts are joined with commas.
    """
    declarations: dict[str, str] = {}
    for text in texts or ():
        parts = re.fullmatch(r"(.+?)=(.+)", text)
        if not parts:
            raise OptstatError(f"--declare {text}: expected NAME=WORDS, as in spills=lower,noisy")
        name, words = parts.groups()
        declarations[name] = f"{declarations[name]},{words}" if name in declarations else words
    return declarations


def _parse_constant(text: str) -> tuple[str, float]:
    """Return the name and the value of one --const NAME=NUMBER. A whole number stays an integer."""
    parts = re.fullmatch(_CONSTANT, text)
    if not parts:
        raise OptstatError(f"--const {text}: expected NAME=NUMBER, as in simd_count=1216")
    return parts["name"], int(parts["number"]) if parts["integer"] else float(parts["number"])
