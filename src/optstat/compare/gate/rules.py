"""Read the rules of a gate from flags, optstat.toml or pyproject.toml. This module imports nothing heavy."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from optstat.model.errors import OptstatError, naming_the_file, unknown_name
from optstat.model.units import SIZE_BYTES, TIME_NS

Scope = Literal["max-total", "max-each"]
SCOPES: tuple[Scope, ...] = ("max-total", "max-each")
_OWN_FILE, _PYPROJECT = "optstat.toml", "pyproject.toml"
_MENTION = re.compile(rb"optstat|max-total|max-each")


@dataclass(frozen=True)
class Rule:
    """A limit on how far a metric may worsen, in total or in each row.

    `unit` is `%`, a unit of time or size, or empty for the metric's own. `origin` says where and how the user
    wrote the rule. `match` and `exclude` are regular expressions that narrow it to some rows.
    """

    scope: Scope
    metric: str
    limit: float
    unit: str
    origin: str
    match: str | None = None
    exclude: str | None = None

    @classmethod
    def of(
        cls, scope: Scope, metric: str, limit: object, where: str = "--", **patterns: str | None
    ) -> "Rule":
        """Return the rule for a limit as the user wrote it, such as `2%`. `where` starts its origin in
        messages.
        """
        if isinstance(limit, dict):
            raise OptstatError(f'{where}{scope} {metric}: put a name with a dot in quotes, as "size..text"')
        origin = f"{where}{scope} {metric}={limit}"
        parts = re.fullmatch(
            r"\s*\+?((?:[0-9]{1,30}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)\s*(\S*)\s*", str(limit)
        )
        if not parts or parts[2] not in ("", "%", *TIME_NS, *SIZE_BYTES):
            raise OptstatError(
                f"{origin}: a limit is 0 or more, and a share or an amount: 2%, 100, 5ms or 4KiB"
            )
        return cls(scope, metric, float(parts[1]), parts[2], origin, **patterns)


def names_metric(pattern: str, table: str, metric: str) -> bool:
    """Return whether a rule's pattern, which may have wildcards, names a metric as METRIC or TABLE.METRIC."""
    return any(name == pattern or fnmatchcase(name, pattern) for name in (metric, f"{table}.{metric}"))


def rules_of(limits: Mapping[Scope, Mapping[str, object] | None]) -> list[Rule]:
    """Return a rule for each limit, from a mapping of metrics to limits for each scope."""
    return [
        Rule.of(scope, metric, limit)
        for scope, given in limits.items()
        for metric, limit in (given or {}).items()
    ]


def nearest_rules() -> list[Rule]:
    """Return the rules of the first file that has any, from the working directory up to its repository's
    root.
    """
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((place for place, folder in enumerate(folders) if (folder / ".git").exists()), len(folders))
    for path in (folder / name for folder in folders[: root + 1] for name in (_OWN_FILE, _PYPROJECT)):
        with naming_the_file(path):
            is_ours = path.is_file() and (path.name == _OWN_FILE or _MENTION.search(path.read_bytes()))
        if is_ours and (rules := _read(path)):
            return rules
    return []


def rules_in(path: Path) -> list[Rule]:
    """Return the rules in a file that the user named. Raise if it has none."""
    if not (rules := _read(path)):
        raise OptstatError(f"{path}: has no gate; add a [[gate]] table with max-total or max-each")
    return rules


def _read(path: Path) -> list[Rule]:
    """Return the rules of all the gates in a TOML file, which may have none."""
    try:
        with naming_the_file(path):
            settings: Any = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise OptstatError(f"{path}: not valid TOML: {error}") from None
    tools = _table(settings.pop("tool", {}), f"{path}: tool")
    if "gate" in settings and path.name == _PYPROJECT:
        raise OptstatError(f"{path}: in this file, a gate is headed [[tool.optstat.gate]]")
    homes = [tools.get("optstat", {})]
    if path.name != _PYPROJECT:
        homes.append(settings)
    listed = (_table(home, str(path), ["gate"]).get("gate", []) for home in homes)
    gates = [gate for given in listed for gate in (given if isinstance(given, list) else [given])]
    rules = []
    for number, gate in enumerate(gates, 1):
        where = f"{path}: gate {number}"
        gate = _table(gate, where, [*SCOPES, "match", "except"])
        patterns = {"match": gate.get("match"), "exclude": gate.get("except")}
        if not all(pattern is None or isinstance(pattern, str) for pattern in patterns.values()):
            raise OptstatError(f"{where}: match and except are regular expressions, in quotes")
        given = [
            Rule.of(scope, metric, limit, f"{where}: ", **patterns)
            for scope in SCOPES
            for metric, limit in _table(gate.get(scope, {}), f"{where}: {scope}").items()
        ]
        if not given:
            raise OptstatError(f'{where}: has no limit, such as max-each = {{ real_time = "5%" }}')
        rules += given
    return rules


def _table(value: Any, where: str, fields: list[str] | None = None) -> dict[str, Any]:
    """Return a TOML value if it is a table that has only the allowed `fields`. Otherwise raise, naming
    `where`.
    """
    if not isinstance(value, dict):
        raise OptstatError(f'{where}: expected a table, such as {{ code_bytes = "2%" }}')
    for name in value:
        if fields and name not in fields:
            raise OptstatError(f"{where}: {unknown_name('setting', name, fields)}")
    return value
