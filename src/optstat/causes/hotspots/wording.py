"""The phrases in which both a diff and an explanation tell of the functions behind a workload's change."""

from collections.abc import Callable

from optstat.causes.hotspots.attribution import Attribution, HotFunction, Pair, Part
from optstat.model.columns import Metric
from optstat.model.text.figures import amount, percent
from optstat.model.text.wording import counted, some_of

Spelling = Callable[[HotFunction], str]
_MOST_INLININGS = 3  # that are told of one group


def _shown(function: HotFunction) -> str:
    return function.shown


def cost_text(value: float, metric: Metric, *, signed: bool = False) -> str:
    """Return a time with its unit, or a count as a whole number."""
    return amount(round(value) if metric.unit == "count" else value, metric, signed=signed)


def ratio_text(pair: Pair) -> str:
    """Return the change from the base's value to the head's in percent, or `new` if the base's is 0."""
    base, head = pair
    return percent(head / base) if base else "new" if head else percent(1)


def share_text(share: float) -> str:
    """Return a share of a change in whole percent, such as `85%`. One that rounds to 0 has no sign."""
    return f"{round(100 * share):,}%"


def total_text(attribution: Attribution) -> str:
    """Return the change that the shares are of, such as `+4.10 ms of run_cpu_ns (+12.0%)`."""
    metric, verdict = attribution.metric, attribution.verdict
    assert metric
    if attribution.outcome == "shifted":
        return f"shifts in {metric.name}"
    name = verdict.metric.name if verdict and attribution.is_scaled else metric.name
    return f"{cost_text(attribution.change, metric, signed=True)} of {name} ({ratio_text(attribution.total)})"


def part_name(part: Part, spell: Spelling = _shown) -> str:
    """Return the name of a part's function, or of a group's first one with a count of the others."""
    first, *others = map(spell, part.functions)
    return f"{first} + {others[0] if len(others) == 1 else f'{len(others)} more'}" if others else first


def inlinings_text(part: Part, spell: Spelling = _shown) -> str:
    """Return the inlining that joins a part's functions, as in `O3 inlines f into g; h into g, i`.

    A guess says `probably` or, between revisions, names the other possibility. Callees that are left out are
    counted.
    """
    clauses, last_subject = [], ""
    for each in part.inlined[:_MOST_INLININGS]:
        verb, into = "probably inlines" if each.is_guess else "inlines", "into"
        if each.may_be_edit:
            verb, into = "inlines or does not call", "in"
        subject = f"{each.system} {verb} "
        callers = some_of(map(spell, each.callers))
        clauses.append(f"{'' if subject == last_subject else subject}{spell(each.callee)} {into} {callers}")
        last_subject = subject
    if more := len(part.inlined) - len(clauses):
        clauses.append(f"and {counted(more, 'more callee')}")
    return "; ".join(clauses)


def why_no_function(attribution: Attribution) -> str:
    """Return the clause that says why no function has a share of a workload's change."""
    if attribution.outcome == "too_noisy":
        remedy = "" if attribution.instructions else "; counted instructions (--valgrind) might"
        return f"the samples are too few or too noisy to tell which functions changed{remedy}"
    if attribution.outcome == "spread":
        return f"the change is spread over {counted(attribution.functions, 'function')}, and none stands out"
    if attribution.outcome == "shifted":
        moved = "the head is scaled to the base's total" if attribution.parts else "no function's share moved"
        return f"one profile covers all its benchmarks, so it cannot divide the change of one; {moved}"
    if attribution.outcome == "not_profiled":
        return "the profiles of the two sides do not say where the time went"
    return "no change of the whole is proved, so no function is blamed"
