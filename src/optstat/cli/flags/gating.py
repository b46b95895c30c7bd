"""Declare the flags that give the gate its rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from optstat.cli.flags.declaring import Option
from optstat.compare.gate.config import Config, config_in, nearest_config
from optstat.compare.gate.rules import Rule, Scope
from optstat.model.errors import OptstatError


@dataclass(frozen=True)
class BudgetFlags:
    """A BudgetFlags holds the gate's flags that need no base: --max-value, --strict and the file of rules."""

    max_value: Annotated[
        list[str] | None,
        Option(
            "--max-value",
            metavar="METRIC=AMOUNT",
            help="Fail if the metric's total is above AMOUNT, such as 64KiB. Repeatable.",
        ),
    ] = None
    strict: Annotated[
        bool, Option("--strict", help="Fail if the gate cannot judge a row that one of its rules covers.")
    ] = False
    config: Annotated[
        Path | None,
        Option(
            "--config",
            metavar="FILE",
            help="Read the gate's rules from this file [default: optstat.toml or pyproject.toml].",
        ),
    ] = None
    no_config: Annotated[bool, Option("--no-config", help="Read no gate rules from a file.")] = False

    def budgets(self) -> list[Rule]:
        """Return the max-value rules of the file and of the flags, for a command that has no base.

        Raise if --strict or --config was given and there is no such rule, since they would do nothing.
        Without those flags, the rules of the nearest file are optional, since they may be for other inputs.
        """
        rules = [rule for rule in self.rules_with([], only_for_budgets=True) if rule.is_budget]
        if not rules and (self.strict or self.config):
            flag = f"--config {self.config}" if self.config else "--strict"
            raise OptstatError(f"{flag}: there is no max-value rule, and the others need two systems")
        if self.strict or self.config:
            return rules
        return [replace(rule, is_optional=rule.is_from_file) for rule in rules]

    def rules_with(self, others: Sequence[Rule], *, only_for_budgets: bool = False) -> list[Rule]:
        """Return the rules of the file, then the `others`, then those of --max-value, as strict as asked.

        The file is that of --config, or else the nearest one. With `only_for_budgets`, a mistake in the
        nearest one is ignored unless it has a max-value rule.
        """
        if self.config and self.no_config:
            raise OptstatError("--config and --no-config exclude each other")
        config = Config()
        if not self.no_config:
            config = (
                config_in(self.config) if self.config else nearest_config(only_for_budgets=only_for_budgets)
            )
        return config.with_rules([*others, *_parse_rules("max-value", self.max_value)], strict=self.strict)


@dataclass(frozen=True)
class GateFlags:
    """A GateFlags holds all the flags of the gate, for a command that compares systems."""

    max_total: Annotated[
        list[str] | None,
        Option(
            "--max-total",
            metavar="METRIC=LIMIT",
            help="Fail if the metric's total worsens by more than LIMIT, such as 2% or 4KiB. Repeatable.",
        ),
    ] = None
    max_each: Annotated[
        list[str] | None,
        Option(
            "--max-each",
            metavar="METRIC=LIMIT",
            help="Fail if the metric worsens by more than LIMIT in any one row. Repeatable.",
        ),
    ] = None
    budget: BudgetFlags = field(default_factory=BudgetFlags)

    def rules(self) -> list[Rule]:
        """Return all the rules of the gate: those of the file, then those of the flags.

        Raise if --strict was given and there is no rule.
        """
        limits = [*_parse_rules("max-total", self.max_total), *_parse_rules("max-each", self.max_each)]
        rules = self.budget.rules_with(limits)
        if self.budget.strict and not rules:
            raise OptstatError("--strict: the gate has no rule; give one, as in --max-each real_time=5%")
        return rules


def _parse_rules(scope: Scope, texts: Sequence[str] | None) -> list[Rule]:
    """Return a rule for each METRIC=LIMIT that the flag of a scope was given. None means that it was not."""
    rules = []
    for text in texts or ():
        metric, _, limit = text.rpartition("=")
        if not metric.strip():
            form = "AMOUNT, as in code_bytes=64KiB" if scope == "max-value" else "LIMIT, as in code_bytes=2%"
            raise OptstatError(f"--{scope} {text}: expected METRIC={form}")
        rules.append(Rule.of(scope, metric.strip(), limit))
    return rules
