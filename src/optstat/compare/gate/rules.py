"""Define the rules of a gate, and parse their limits. This module imports nothing heavy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.units import SIZE_BYTES, TIME_NS

Scope = Literal["max-total", "max-each", "max-value"]
SCOPES: tuple[Scope, ...] = ("max-total", "max-each", "max-value")
_LIMIT = re.compile(r"\s*\+?((?:[0-9]{1,30}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)\s*(\S*)\s*")


@dataclass(frozen=True)
class Rule:
    """A Rule limits how far a metric may worsen, in total or in each row, or how large its total may be.

    `metric` is a name or a pattern. `unit` is `%`, a unit of time or size, or empty for the metric's own.
    `origin` says where and how the user wrote the rule, for messages.
    """

    scope: Scope
    metric: str
    limit: float
    unit: str
    origin: str
    match: str | None = None  # a regular expression for the rows that the rule covers; None for all
    exclude: str | None = None  # the same for the rows that it exempts; None for none
    is_from_file: bool = False  # such a rule holds whatever --by and --match select
    is_strict: bool = False  # a row that cannot be judged under this rule fails the gate
    is_optional: bool = False  # such a budget is passed over if the input lacks its metric or its rows
    warning: str | None = None  # a doubt about the files that the rule was looked for in; None for none

    @classmethod
    def of(cls, scope: Scope, metric: str, limit: object, where: str = "--") -> "Rule":
        """Parse a `limit` on a metric, such as "2%" or "4KiB", into a Rule. Raise if it is malformed.

        `scope` is the kind of limit: "max-total", "max-each" or "max-value". `where` is the prefix for
        messages about the rule. It is "--" for a command-line flag, or else a location in a config file.
        """
        if isinstance(limit, dict):
            raise OptstatError(f'{where}{scope} {metric}: put a name with a dot in quotes, as "size..text"')
        origin = f"{where}{scope} {metric}={limit}"
        parts = _LIMIT.fullmatch(str(limit))
        expected = "a limit is 0 or more, and a share or an amount: 2%, 100, 5ms or 4KiB"
        if scope == "max-value":
            expected = "a budget is an amount of 0 or more: 100, 5ms or 64KiB"
        if not parts:
            raise OptstatError(f"{origin}: {expected}")
        if parts[2] not in ("", "%", *TIME_NS, *SIZE_BYTES):
            raise OptstatError(f"{origin}: {_unit_advice(parts[2]) if parts[2].isalpha() else expected}")
        if scope == "max-value" and parts[2] == "%":
            raise OptstatError(f"{origin}: a budget is an amount, such as 64KiB; for a share, use max-total")
        return cls(scope, metric, float(parts[1]), parts[2], origin)

    @property
    def is_budget(self) -> bool:
        """Return whether the rule sets a fixed maximum for a total, rather than limiting a change.

        Such a rule needs no base to compare with.
        """
        return self.scope == "max-value"

    @property
    def has_wildcard(self) -> bool:
        """Return whether the rule gives a pattern for its metrics, and not a name."""
        return any(character in self.metric for character in "*?[")

    def amount_in(self, metric: Metric) -> float:
        """Return the rule's limit converted to the metric's unit, such as 4096 for 4KiB and a size in bytes.

        A limit without a unit is returned unchanged. Raise if the limit is a percentage, or if its unit does
        not convert.
        """
        for scales in (TIME_NS, SIZE_BYTES):
            if self.unit in scales and metric.unit in scales:
                return self.limit * scales[self.unit] / scales[metric.unit]
        if self.unit:
            unit = metric.unit or "no known unit"
            raise OptstatError(f"{self.origin}: {metric.name} is in {unit}, and not in {self.unit}")
        return self.limit


def _unit_advice(unit: str) -> str:
    """Return the message for a limit whose `unit` is not known, which says what to write instead."""
    if size := re.fullmatch(r"(?i)([kmg])i?b?", unit):
        binary = f"{size[1].upper()}iB"
        decimal = binary.replace("i", "").replace("K", "k")
        choices = " or ".join(f"{name} ({SIZE_BYTES[name]:,} bytes)" for name in (binary, decimal))
        if unit != "m":  # That may as well mean minutes.
            return f"'{unit}' is not a known unit; write {choices}"
    return f"'{unit}' is not a known unit; the units are {', '.join([*TIME_NS, *SIZE_BYTES])}"


def names_metric(pattern: str, table: str, metric: str) -> bool:
    """Return whether a rule's pattern, which may have wildcards, names a metric as METRIC or TABLE.METRIC."""
    return any(name == pattern or fnmatchcase(name, pattern) for name in (metric, f"{table}.{metric}"))


def rules_of(limits: Mapping[Scope, Mapping[str, object] | None]) -> list[Rule]:
    """Parse the user's pass/fail limits, and return one Rule for each.

    For example, `{"max-total": {"code_bytes": "2%"}}` gives one rule, which lets the total of `code_bytes`
    worsen by at most 2%. The outer keys are the kinds of limit, and the inner keys are metric names. A kind
    whose value is None gives no rules. Raise if a value is no mapping of that form.
    """
    for scope, given in limits.items():
        if given is None or (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            continue
        example = '{"code_bytes": "64KiB"}' if scope == "max-value" else '{"cpu_time": "10%"}'
        raise OptstatError(
            f"{scope.replace('-', '_')} maps the names of metrics to limits, as in {example}, not {given!r}"
        )
    return [
        Rule.of(scope, metric, limit)
        for scope, given in limits.items()
        for metric, limit in (given or {}).items()
    ]
