"""The flags of the gate, which `diff`, `replay` and `versus` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from optstat.compare.gate.rules import SCOPES, Rule, nearest_rules, rules_in
from optstat.model.errors import OptstatError

MaxTotal = Annotated[
    list[str] | None,
    Option("--max-total", metavar="METRIC=LIMIT", help="Fail if the total worsens by more, such as 2%."),
]
MaxEach = Annotated[
    list[str] | None,
    Option("--max-each", metavar="METRIC=LIMIT", help="Fail if any one row worsens by more."),
]
Config = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The gate's rules [default: optstat.toml or pyproject.toml]."),
]
NoConfig = Annotated[bool, Option("--no-config", help="Take no rules from a file.")]


def rules_of(
    totals: Sequence[str] | None, each: Sequence[str] | None, config: Path | None, no_config: bool
) -> list[Rule]:
    if config and no_config:
        raise OptstatError("--config and --no-config exclude each other")
    rules = [] if no_config else rules_in(config) if config else nearest_rules()
    for scope, texts in zip(SCOPES, (totals, each), strict=True):
        for text in texts or ():
            metric, _, limit = text.rpartition("=")
            if not metric.strip():
                raise OptstatError(f"--{scope} {text}: expected METRIC=LIMIT, as in code_bytes=2%")
            rules.append(Rule.of(scope, metric.strip(), limit))
    return rules
