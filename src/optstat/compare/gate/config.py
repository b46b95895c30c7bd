"""Read the rules of a gate from optstat.toml or pyproject.toml. This module imports nothing heavy.

A gate that is not found passes everything, so whatever looks like a misspelt one is an error.
"""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from optstat.compare.gate.rules import SCOPES, Rule
from optstat.model.errors import OptstatError, naming_the_file, unknown_name

_OWN_FILE, _PYPROJECT = "optstat.toml", "pyproject.toml"
_TOP_LEVEL_KEYS = ("gate", "strict")
_MENTIONS_A_GATE = re.compile(rb"(?i)op\w?[-_]?stat|max[-_ ]?(each|total|value)")
_MENTIONS_A_BUDGET = re.compile(rb"(?i)max[-_ ]?val")
_SETTINGS_SUFFIX = re.compile(r"(?i)(\.(to?m?l?|tmol|ya?ml|ini|cfg|conf|config|txt)|rc)+$")
_LEAST_LIKENESS = 0.83  # `optstat` with one letter dropped, added, changed or moved is at least this alike
_DEEPEST_HEADER = 4  # a misplaced gate is looked for in headers of up to this many parts


@dataclass(frozen=True)
class Config:
    """A Config holds the rules of a file. `is_strict` is its top-level `strict`, which covers flags too."""

    rules: Sequence[Rule] = ()
    is_strict: bool = False

    def with_rules(self, others: Sequence[Rule], *, strict: bool) -> list[Rule]:
        """Return this config's rules, followed by the rules in `others`.

        A strict rule fails when it cannot judge a row. If `strict` is set, every returned rule is strict.
        Otherwise the config's rules stay as they are, and `others` are strict if `self.is_strict` is set.
        """
        return [
            *(replace(rule, is_strict=rule.is_strict or strict) for rule in self.rules),
            *(replace(rule, is_strict=self.is_strict or strict) for rule in others),
        ]


def nearest_config(*, only_for_budgets: bool = False) -> Config:
    """Return the pass/fail rules from the nearest optstat.toml or pyproject.toml that has any.

    The search goes up from the working directory, and stops at the root of the Git repository. Both files of
    a folder are read. The Config has no rules if none are found.

    A malformed file raises an error, with two exceptions. A malformed pyproject.toml gives only a warning if
    the optstat.toml beside it has rules. With `only_for_budgets`, a malformed file is skipped unless it
    mentions a max-value rule.
    """
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((place for place, folder in enumerate(folders) if (folder / ".git").exists()), len(folders))
    rules: list[Rule] = []
    is_strict = False  # A file that has only `strict` makes the rules above it strict, and hides none.
    for folder in folders[: root + 1]:
        is_strict_below = is_strict
        for path in _candidates(folder):
            try:
                config = _read_candidate(path)
            except OptstatError as error:
                if rules and path.name == _PYPROJECT:  # The project's own file has a gate, which still holds.
                    rules = [replace(rule, warning=str(error)) for rule in rules]
                    continue
                if only_for_budgets and not _mentions(path, _MENTIONS_A_BUDGET):
                    continue
                raise
            rules += config.with_rules((), strict=is_strict_below)
            is_strict |= config.is_strict
        if rules:
            break
    return Config(rules, is_strict)


def config_in(path: Path) -> Config:
    """Return the rules in a file that the user named. Raise if it has none."""
    config = _read(path)
    if not config.rules:
        raise OptstatError(f"{path}: has no gate; add a [[gate]] table with max-total, max-each or max-value")
    return config


def _candidates(folder: Path) -> list[Path]:
    """Return the files in a folder that may hold pass/fail rules.

    optstat.toml and pyproject.toml come first, if they exist. They are followed by files whose names look
    like a misspelling of optstat.toml.
    """
    try:
        names = sorted(os.listdir(folder))
    except OSError:  # A folder that cannot be listed may still let its files be opened.
        names = []
    proper = [folder / name for name in (_OWN_FILE, _PYPROJECT) if os.path.lexists(folder / name)]
    misspelt = [folder / name for name in names if name != _OWN_FILE and _is_like_own_file(name)]
    # Where the file system ignores case, `Optstat.toml` is the proper file.
    return proper + [
        path
        for path in misspelt
        if path.is_file() and not any(other.exists() and path.samefile(other) for other in proper)
    ]


def _is_like_own_file(name: str) -> bool:
    """Return whether a file name looks like a misspelling of optstat.toml, as `.optstat.toml` does.

    Return False for a name that adds a word, such as `optstat-ci.toml`, since that is probably deliberate.
    """
    stem = _letters(_SETTINGS_SUFFIX.sub("", name))
    is_longer = stem.startswith("optstat") and stem not in ("optstat", "optstats")
    return bool(_SETTINGS_SUFFIX.search(name)) and not is_longer and _is_like(stem, "optstat")


def _read_candidate(path: Path) -> Config:
    """Return the pass/fail rules in a file that may be a config file. The Config is empty if there are none.

    Only optstat.toml and pyproject.toml are read. If a file of another name seems to hold rules, raise an
    error that asks the user to rename it.
    """
    if path.name == _OWN_FILE:
        return _read(path)
    if path.name == _PYPROJECT:
        return _read(path) if _mentions(path, _MENTIONS_A_GATE) else Config()
    # A saved report also quotes rules, but not at the start of a line.
    if _mentions(path, re.compile(rb"(?im)^[ \t-]*max[-_ ]?(each|total|value)\s*[=:.]|^\s*\[.*gate")):
        raise OptstatError(
            f"{path}: rules are not read from a file of this name; call it {_OWN_FILE}, "
            "or give --config or --no-config"
        )
    return Config()


def _mentions(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """Return whether a path is a regular file in which the pattern occurs."""
    with naming_the_file(path):
        return path.is_file() and bool(pattern.search(path.read_bytes()))


def _read(path: Path) -> Config:
    """Return the rules of all the gates in a TOML file, which may have none. Raise for any mistake in it."""
    try:
        with naming_the_file(path):
            settings: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise OptstatError(f"{path}: not valid TOML: {error}") from None
    is_shared = path.name == _PYPROJECT
    tools = _table(settings.pop("tool", {}), f"{path}: tool")
    homes = [tools.pop("optstat", {})]
    if not is_shared:
        homes.append(settings)
    foreign = {**(settings if is_shared else {}), "tool": tools}
    if header := next(_misplaced_gates(foreign, (), is_shared=is_shared), None):
        proper = "[[tool.optstat.gate]]" if is_shared else "[[gate]]"
        raise OptstatError(f"{path}: '{header}' is not read; in this file, a gate is headed {proper}")
    homes = [_table(home, str(path), _TOP_LEVEL_KEYS) for home in homes]
    is_strict = max(_strict(home, str(path), default=False) for home in homes)
    listed = (home.get("gate", []) for home in homes)
    gates = [gate for given in listed for gate in (given if isinstance(given, list) else [given])]
    rules = [
        rule
        for number, gate in enumerate(gates, 1)
        for rule in _rules_of_gate(gate, f"{path}: gate {number}", is_strict=is_strict)
    ]
    return Config(rules, is_strict)


def _rules_of_gate(gate: object, where: str, *, is_strict: bool) -> list[Rule]:
    """Return one Rule for each limit in `gate`, a parsed [[gate]] section of a TOML file.

    Raise if the section is malformed. `where` is its location, for messages. `is_strict` is the default for
    its `strict` setting, which makes a rule fail when it cannot judge a row.
    """
    settings = _table(gate, where, [*SCOPES, "match", "except", "strict"])
    match, exclude = settings.get("match"), settings.get("except")
    if not all(pattern is None or isinstance(pattern, str) for pattern in (match, exclude)):
        raise OptstatError(f"{where}: match and except are regular expressions, in quotes")
    rules = [
        Rule.of(scope, metric, limit, f"{where}: ")
        for scope in SCOPES
        for metric, limit in _table(settings.get(scope, {}), f"{where}: {scope}").items()
    ]
    if not rules:
        raise OptstatError(f'{where}: has no limit, such as max-each = {{ real_time = "5%" }}')
    is_strict = _strict(settings, where, default=is_strict)
    return [
        replace(rule, match=match or None, exclude=exclude or None, is_from_file=True, is_strict=is_strict)
        for rule in rules
    ]


def _strict(settings: dict[str, Any], where: str, *, default: bool) -> bool:
    """Return the value of the key `strict` in `settings`, or `default` if the key is missing.

    If the value is not a boolean, raise an error whose message starts with the location `where`.
    """
    value = settings.get("strict", default)
    if not isinstance(value, bool):
        raise OptstatError(f"{where}: strict is true or false, without quotes")
    return value


def _misplaced_gates(table: dict[str, Any], header: tuple[str, ...], *, is_shared: bool) -> Iterator[str]:
    """Yield the header of each TOML section that seems to hold pass/fail rules, but is in the wrong place.

    An example is `tool.opstat.gate`, with the tool's name misspelt. `table` is searched together with its
    subsections, and `header` has the keys that lead to it. `is_shared` says that other tools also use the
    file, so that their sections must be ignored.
    """
    parts = [part for key in header for part in key.split(".")]
    owners = [part for part in parts if not _is_like(part, "tool")]
    is_ours = bool(owners) and (_is_like(owners[0], "optstat") or "optstat" in _letters(owners[0]))
    has_no_owner = all(_is_like(part, "gate") for part in owners)
    has_limits = any(_is_like(key, scope) for key in table for scope in SCOPES)
    is_misspelt_home = [_letters(owner) for owner in owners] == ["optstat"]
    if (
        (has_limits and (is_ours or has_no_owner or not is_shared))
        or (is_ours and _is_like(parts[-1], "gate"))
        or (is_misspelt_home and not table.keys().isdisjoint(_TOP_LEVEL_KEYS))
        or header == ("gate",)
    ):
        yield ".".join(header) or next(key for key in table if any(_is_like(key, each) for each in SCOPES))
    if len(header) < _DEEPEST_HEADER:
        for key, value in table.items():
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from _misplaced_gates(inner, (*header, key), is_shared=is_shared)


def _letters(name: str) -> str:
    """Return a name in lower case, with only its letters and digits."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _is_like(name: str, proper: str) -> bool:
    """Return whether `name` equals `proper` apart from case, punctuation or a small typo."""
    return SequenceMatcher(None, _letters(name), _letters(proper)).ratio() >= _LEAST_LIKENESS


def _table(value: object, where: str, fields: Sequence[str] | None = None) -> dict[str, Any]:
    """Return `value` after checking that it is a TOML table whose keys are all listed in `fields`.

    If `fields` is None, any key is allowed. A failed check raises an error whose message starts with the
    location `where`.
    """
    if not isinstance(value, dict):
        raise OptstatError(f'{where}: expected a table, such as {{ code_bytes = "2%" }}')
    for name in value:
        if fields and name not in fields:
            raise OptstatError(f"{where}: {unknown_name('setting', name, fields)}")
    return value
