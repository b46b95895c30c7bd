"""Explain one row of any table, or one metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from optstat.causes import value_changes
from optstat.causes.bisect.bisection import Bisection, bisect
from optstat.causes.detect.functions import Account, FunctionRow, account_of
from optstat.causes.detect.ledger import quoted
from optstat.causes.lookup import find_row, pairings_of
from optstat.causes.rebuild.recompiling import Consent
from optstat.causes.rebuild.run_code import RunCode, rebuild
from optstat.causes.value_changes import Move
from optstat.code.functions.call_graph import reached_from
from optstat.compare.comparison import Comparison, diff
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.catalog import MIN_EFFECT
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.run import Run
from optstat.model.text.figures import amount, percent
from optstat.model.text.wording import some_of

_KERNEL, _MOST_SENTENCES = "optstat_run", 3
_SIDES = {"only_base": ", removed", "only_head": ", added"}
_NOT_THE_CODE = ", so any change in its time is from layout, data or noise"


@dataclass
class Explanation:
    """`sentences` has the likeliest cause first. The rest is printed by `render`."""

    base: str
    head: str
    table: str
    key: dict[str, object]
    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _metrics: list[Move] = field(default_factory=list, repr=False)
    _movers: dict[str, list[Move]] = field(default_factory=dict, repr=False)
    _accounts: list[Account] = field(default_factory=list, repr=False)
    _bisection: Bisection | None = field(default=None, repr=False)
    _ignore_registers: bool = field(default=False, repr=False)


def explain(
    base: Run,
    head: Run,
    name: str,
    *,
    table: str | None = None,
    metric: str | None = None,
    bisect: bool = False,
    trust: bool = False,
    ignore_registers: bool = False,
    min_effect: float = MIN_EFFECT,
) -> Explanation:
    """Why a row changed. It compiles a module again only for your own Runs, or with `trust`."""
    comparison = diff(base, head, tables=table, min_effect=min_effect)
    return explained(comparison, name, metric, bisect, ignore_registers, lambda _, is_own: is_own or trust)


def explained(
    comparison: Comparison,
    name: str,
    metric: str | None,
    wants_bisection: bool,
    ignore_registers: bool,
    consent: Consent,
) -> Explanation:
    if (
        metric
        and not wants_bisection
        and all(found.metric.name != metric for found in comparison.internal.diffs)
    ):
        raise unknown_name("metric", metric, (found.metric.name for found in comparison.internal.diffs))
    located = find_row(comparison, name)
    if located is None:
        if wants_bisection:
            raise OptstatError(f"--bisect takes a function, a module or a kernel, and {name} is a metric")
        return _of_metric(comparison, name)
    pairing, pair = located
    table, warnings = pairing.head.name, list[str]()
    sides, consent = sides_of(comparison, warnings), remembering(consent, warnings)
    labels = pairing.labels(pair, list(dict.fromkeys([*pairing.keys, "source"]))).row(0, named=True)
    found = Explanation(comparison.base, comparison.head, table, {key: labels[key] for key in pairing.keys})
    found.warnings, found._metrics = (
        warnings,
        value_changes.metrics_of_row(comparison, table, pair.select(BASE_ROW, HEAD_ROW).row(0)),
    )
    module = labels.get("module" if table == "module" else "source")
    rows = list(function_rows(pairing, pair)) if table == "function" and "module" in pairing.keys else []
    if pair["state"][0] in OUT_BY_STATUS:
        statuses = (
            f"{failure.status} under {failure.system}"
            for failure in comparison.internal.failures
            if failure.key == found.key
        )
        found.sentences, rows, module = (
            [f"It cannot be compared: {next(statuses, 'its module is not ok on one side')}."],
            [],
            None,
        )
    elif rows:
        _of_functions(found, rows, sides, consent)
        found.sentences = [*_inputs_sentences(comparison, found._metrics, metric or ""), *found.sentences][
            :_MOST_SENTENCES
        ]
    elif module and (table == "module" or "compile" in (metric or "")):
        _of_compile(found, comparison, module, metric)
    elif module and "function" in pairings_of(comparison):
        rows = _kernel_rows(comparison, module, sides)
        _of_kernel(found, rows, sides, consent)
    else:
        _of_values(found, comparison, pair, metric)
    if wants_bisection:
        if not rows and not module:
            raise OptstatError(
                f"--bisect takes a function, a module or a kernel that replay or versus built, and not {name}"
            )
        modules, names = (
            rows[0].modules if rows else (str(module),) * 2,
            {name for row in rows for name in row.names},
        )
        found._bisection = bisect(sides, modules, names or None, metric or "code_bytes", consent)
    found._ignore_registers = ignore_registers
    found.warnings = list(dict.fromkeys(warnings))
    return found


def sides_of(comparison: Comparison, warnings: list[str]) -> tuple[RunCode, RunCode]:
    return RunCode(comparison.internal.runs[0], warnings), RunCode(comparison.internal.runs[1], warnings)


def remembering(consent: Consent, warnings: list[str]) -> Consent:
    """One who has refused is not asked again, and one who has agreed need not be."""
    answers: list[bool] = []

    def ask(commands: Sequence[str], is_own: bool) -> bool:
        if all(answers):
            answers.append(consent(commands, is_own or bool(answers)))
        if not answers[-1]:
            warnings.append(
                "a Run was not made by you on this machine, so its commands were not run; --trust allows that"
            )
        return answers[-1]

    return ask


def function_rows(pairing: Pairing, pairs: pl.DataFrame) -> Iterator[FunctionRow]:
    sides = [
        pl.DataFrame(
            [table.info(name).gather(pairs[row]) for name in ("module", "name", "code_bytes")]
        ).rows()
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    ]
    for old, new, same_code in zip(*sides, pairs["same_code"], strict=True):
        modules, names = ((str(old[n] or new[n]), str(new[n] or old[n])) for n in (0, 1))
        yield FunctionRow(modules, names, (old[2], new[2]), same_code)


def _of_functions(
    found: Explanation, rows: Sequence[FunctionRow], sides: tuple[RunCode, RunCode], consent: Consent
) -> None:
    rebuild(
        (
            (side, module)
            for row in rows
            if not row.same_code
            for side, module in zip(sides, row.modules, strict=True)
        ),
        consent,
    )
    found._accounts = [account_of(row, sides) for row in rows]
    found.sentences = found._accounts[0].sentences() if rows else []


def _kernel_rows(comparison: Comparison, module: str, sides: tuple[RunCode, RunCode]) -> list[FunctionRow]:
    """The functions that the timed one reaches."""
    codes = [code for side in sides if (code := side.code(module, _KERNEL))]
    reached = set[str]().union(*(reached_from(code.file.refers_to, [_KERNEL]) for code in codes))
    pairing = pairings_of(comparison)["function"]
    labels = pairing.labels(pairing.pairs, ["module", "name"])
    pairs = pairing.pairs.filter(labels["module"] == module, labels["name"].is_in(list(reached)))
    return sorted(function_rows(pairing, pairs), key=lambda row: (None in row.sizes, -abs(row.change)))


def _of_kernel(
    found: Explanation, rows: list[FunctionRow], sides: tuple[RunCode, RunCode], consent: Consent
) -> None:
    timing = next((f"{_moved(move)}." for move in found._metrics if move.label == "kernel_ns"), "")
    if not rows:
        found.sentences = ["No evidence of a cause: there is no machine code to look at.", timing]
    elif all(row.same_code for row in rows):
        found.sentences = [
            f"Same code in all that the kernel runs{_NOT_THE_CODE * bool(timing)}.",
            timing,
        ]
    else:
        _of_functions(found, [row for row in rows if not row.same_code], sides, consent)
        causes = [(account, cause) for account in found._accounts for cause in account.ranked(for_speed=True)]
        causes.sort(key=lambda pair: pair[1].kind != "vectorisation")
        told = [
            _within(quoted(account.row.names[1]), f"{cause.sentence}.")
            for account, cause in causes[: _MOST_SENTENCES - 1]
        ]
        names = some_of(quoted(account.row.names[1]) for account in found._accounts)
        found.sentences = [
            *(told or [f"No evidence of a cause, although the code of {names} differs."]),
            timing,
        ]
    found.sentences = list(filter(None, found.sentences))


def _of_compile(found: Explanation, comparison: Comparison, module: str, metric: str | None) -> None:
    diffs = {(own.table, own.metric.name): own for own in comparison.internal.diffs}
    passes, functions = (
        value_changes.rows_of_metric(own, module if "module" in own.pairing.keys else None) if own else []
        for own in map(diffs.get, (("pass", "pass_ns"), ("function", "code_bytes")))
    )
    found._movers = {"passes": passes, "functions": functions}
    timing = next((move for move in found._metrics if move.label == "compile_ns"), None)
    of_time = [_largest("pass", passes)] if passes else []
    if timing:
        hint = "; measure with --trace to see which passes account for it" * (
            ("pass", "pass_ns") not in diffs
        )
        of_time.append(f"{_moved(timing)}{hint}.")
    of_size = [_largest("function", functions)] if functions else []
    is_about_time = "compile" in metric if metric else bool(passes or (timing and timing.is_real))
    found.sentences = (of_time + of_size if is_about_time else of_size + of_time) or [
        "No evidence of a change."
    ]


def _of_values(found: Explanation, comparison: Comparison, pair: pl.DataFrame, metric: str | None) -> None:
    moves = {move.label: move for move in found._metrics}
    main = moves.get(metric or "") or next(iter(moves.values()), None)
    if main is None or pair["state"][0] != "matched":
        only = comparison.base if pair["state"][0] == "only_base" else comparison.head
        found.sentences = [
            f"It is only in {only}." if main else "No evidence of a change: nothing was measured."
        ]
        return
    found.sentences = _inputs_sentences(comparison, found._metrics, main.label)
    if found.table == "dispatch":
        calls, each = moves.get("calls"), moves.get("duration_ns") or moves.get("duration_ticks")
        if calls and calls.is_real:
            found.sentences.append(
                f"It is dispatched {'more' if calls.change > 0 else 'less'}: {_moved(calls)}."
            )
        if each and each.is_real:
            longer = "longer" if each.change > 0 else "less time"
            found.sentences.append(f"Each dispatch takes {longer}: {_moved(each)}.")
    others = sorted(
        (m for m in found._metrics if m.is_real and m is not main), key=lambda m: -abs((m.ratio or 2) - 1)
    )
    if not found.sentences and pair["same_code"][0]:
        found.sentences = [f"Same code on both sides{_NOT_THE_CODE}."]
    elif not found.sentences:
        along = f"; with it moved {some_of(f'{m.label} ({percent(m.ratio)})' for m in others)}" * bool(others)
        found.sentences = [
            f"No evidence of a cause{', but its code differs' * (pair['same_code'][0] is False)}{along}."
        ]
    found.sentences = [*found.sentences[: _MOST_SENTENCES - 1], f"{_moved(main)}."]


def _of_metric(comparison: Comparison, name: str) -> Explanation:
    own = next(own for own in comparison.internal.diffs if own.metric.name == name)
    moves = value_changes.rows_of_metric(own)
    found = Explanation(
        comparison.base, comparison.head, own.table, {"metric": name}, _movers={"rows": moves}
    )
    found.sentences = (
        [_largest("row", moves)] if moves else [f"No evidence of a change: no row's {name} moved."]
    )
    for move in moves[:1]:
        of_row = value_changes.metrics_of_row(comparison, own.table, move.rows)
        found.sentences += [_within(move.label, text) for text in _inputs_sentences(comparison, of_row, name)]
        found._movers["inputs"] = value_changes.inputs_that_moved(comparison, name, of_row)
    return found


def _inputs_sentences(comparison: Comparison, moves: Sequence[Move], metric: str) -> list[str]:
    inputs = value_changes.inputs_that_moved(comparison, metric, moves)
    return [f"Of the inputs of {metric}, {'; '.join(map(_moved, inputs[:3]))}."] if inputs else []


def _within(place: str, sentence: str) -> str:
    return f"In {place}, {sentence[0].lower()}{sentence[1:]}"


def _moved(move: Move) -> str:
    old, new = (amount(value, move.metric, with_unit=True) for value in (move.base, move.head))
    is_paired = move.ratio and move.base and move.head and abs(move.head / move.base - move.ratio) > 1e-3
    facts = [percent(move.ratio) + " in pairs" * bool(is_paired and move.metric.noisy)] * bool(move.ratio) + [
        move.verdict
    ] * (move.verdict in ("inconclusive", "unchanged"))
    return f"{move.label} went {old} → {new}" + f" ({', '.join(facts)})" * bool(facts)


def _largest(noun: str, moves: Sequence[Move]) -> str:
    """Those that moved most; of an exact sum, in its direction."""
    metric, whole = moves[0].metric, sum(move.change for move in moves)
    is_summed = metric.aggregate == "sum" and whole
    # The sum of one trace's passes is too noisy to say which way the whole went.
    is_directed = is_summed and not metric.noisy
    leading = [move for move in moves if not is_directed or move.change * whole > 0][:3]
    changes = (amount(move.change, metric, signed=True, with_unit=True) for move in leading)
    listed = ", ".join(
        f"{m.label} ({by}{_SIDES.get(m.verdict, '')})" for m, by in zip(leading, changes, strict=True)
    )
    of_whole = f"; all together by {amount(whole, metric, signed=True, with_unit=True)}" if is_summed else ""
    doubt = "; that is not proved beyond noise" * (not any(move.is_real for move in leading))
    return f"By {noun}, {metric.name} moved most in {listed}{of_whole}{doubt}."
