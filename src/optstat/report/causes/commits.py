"""Report which commit first fails a gate, together with the diff of the two ends."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any

import polars as pl

from optstat.causes.commits.outcome import CommitSearch, Crossing, Outcome, OwnChange, Step
from optstat.compare.gate.readings import HeldValue
from optstat.measure.commits.lineage import Commit
from optstat.model.catalog import traits_of
from optstat.model.meta import meta_of
from optstat.model.text.figures import ABSENT, amount, interval, percent, share
from optstat.model.text.wording import SHORT_ID, counted, some_of
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Command,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Part,
    Span,
    Tone,
    Verdict,
    omitted,
)
from optstat.report.dialects.printing import OutputOptions, Report
from optstat.report.next_steps import next_step

_LONGEST_TEXT = 160  # of a subject, a name or a reason, for people
_TONES: dict[str, Tone] = {"good": "good", "bad": "bad", "skipped": "warning"}


def with_search(ends: Report, search: CommitSearch, options: OutputOptions) -> Report:
    """Return the report of the two ends with the search added. JSON Lines and CSV have only its commits."""

    def blocks(top: int) -> list[Block]:
        # The ends would suggest a command on the copies that they were built in, and the commit says more.
        of_ends = takewhile(lambda block: block != Part("next"), ends.blocks(top))
        crossing = search.internal.crossing
        last = next_step("To see why", _explaining_command(crossing)) if crossing else []
        return [*_answer_blocks(search, top), *_step_blocks(search), *of_ends, *last]

    warnings = [*ends.warnings, *search.warnings]
    return replace(
        ends,
        blocks=blocks,
        document=lambda: ends.document() | {"bisect": _entry(search), "warnings": warnings},
        flat_rows=lambda: [_commit_rows(search)],
        nested_rows=None,
        warnings=warnings,
    )


def answer_line(search: CommitSearch) -> str:
    """Return the answer of a search in one sentence."""
    crossing, ends, count = search.internal.crossing, search.ends, counted(len(search.candidates), "commit")
    if crossing and search.commit:
        return f"First commit that fails the gate: {_described(crossing.bad)}"
    if search.outcome is Outcome.PASSED and search.gate.inconclusive:
        return f"Nothing to search for: {ends.head} is not proved to fail the gate; try a larger --budget."
    return {
        Outcome.PASSED: f"Nothing to search for: {ends.head} passes the gate against {ends.base}.",
        Outcome.FAILS_AT_GOOD: f"Nothing to search for: {ends.base} is over the budget too; start earlier.",
        Outcome.UNJUDGED: "Nothing to search for: the ends are too noisy to judge; try a larger --budget.",
        Outcome.SKIPPED: f"The first commit that fails the gate is one of {len(search.candidates):,}, "
        "of which only the last could be measured.",
        Outcome.GRADUAL: f"No single commit: the change creeps past the limit somewhere in {count}.",
        Outcome.UNCONFIRMED: f"No commit is named: the steps led to one that did not prove worse than its "
        f"parent, which leaves {count}.",
    }[search.outcome]


def step_line(step: Step) -> str:
    """Return a line for a log that tells of a step as it is taken."""
    facts = [_verdict_text(step), percent(step.ratio) if step.ratio else "", _first_line(step.reason)]
    reused = ", measured before" if step.is_reused else ""
    return f"{step.commit[:SHORT_ID]}: {', '.join(filter(None, facts))}{reused}"


def _answer_blocks(search: CommitSearch, top: int) -> list[Block]:
    """Return the answer with its figures, its candidates and the ways to go on."""
    tone: Tone = "bad" if search.commit else "good" if search.outcome is Outcome.PASSED else "warning"
    answer = Verdict([Span(answer_line(search), tone)], tone, may_wrap=not search.commit)
    if (crossing := search.internal.crossing) is None:
        return [answer]
    against = "its parent" if crossing.good.id in crossing.bad.parents else crossing.good.short_id
    details: list[Block] = [*_candidate_blocks(search, top)]
    details.append(Heading(f"{crossing.bad.short_id} against {against}", stays_open=True))
    if crossing.changes:
        details += [_change_grid(crossing.changes[:top]), *omitted(len(crossing.changes) - top)]
    if crossing.reason:
        details.append(Paragraph([_first_line(crossing.reason)], indent=1))
    details += (Paragraph([remark], indent=1) for remark in _remarks(search, crossing))
    details.append(Command(_explaining_command(crossing)))
    return [answer, *details]


def _candidate_blocks(search: CommitSearch, top: int) -> list[Block]:
    """Return a list of the first `top` commits that could not be told apart, if there are any."""
    if not search.candidates:
        return []
    commits = {commit.id: commit for commit in search.internal.line}
    rows = [
        [commits[each].short_id, _cut(commits[each].author), _cut(commits[each].subject)]
        for each in search.candidates[:top]
    ]
    columns = [GridColumn("commit", "word"), GridColumn("author", "label"), GridColumn("subject", "prose")]
    heading = Heading("Commits that could not be told apart", stays_open=True)
    return [heading, *([Grid(columns, rows)] if rows else []), *omitted(len(search.candidates) - top)]


def _change_grid(changes: Sequence[OwnChange]) -> Grid:
    """Return a grid of what the first bad commit does to each value."""
    is_noisy = any(own.value.metric.noisy for own in changes)
    titles = ["before", "after", "%", *(["95% interval"] if is_noisy else []), "share"]
    rows = []
    for own in changes:
        metric, reading = own.value.metric, own.reading
        cells = [own.value.name, metric.name, amount(reading.base, metric), amount(reading.head, metric)]
        cells.append(percent(reading.ratio(reading.change)))
        if is_noisy:
            bounds = interval(reading.ratio(reading.low), reading.ratio(reading.high))
            cells.append(bounds if metric.noisy else ABSENT)
        rows.append([*cells, share(own.share)])
    return Grid([GridColumn("row", "label"), GridColumn("metric", "label"), *map(GridColumn, titles)], rows)


def _remarks(search: CommitSearch, crossing: Crossing) -> list[str]:
    """Return sentences on how much of the change the commit makes, and on where to search next."""
    remarks = []
    own = max(crossing.changes, key=lambda own: 1 if own.share is None else own.share, default=None)
    if own and _is_only_a_part(own) and search.outcome is not Outcome.UNCONFIRMED:
        subject = "These commits make" if search.outcome is Outcome.SKIPPED else "This commit makes"
        part = f"{subject} {share(own.share)} of the change between the ends."
        if search.outcome is Outcome.GRADUAL or own.is_within_limit:
            remarks.append(f"{part} That alone would pass: the change creeps in over several commits.")
        else:
            later = f"--rev {crossing.bad.short_id} --rev {search.internal.line[-1].short_id}"
            remarks.append(f"{part} To search for more, run again with {later}.")
    if search.commit and not crossing.is_good_proved:
        remarks.append("Noise leaves it open whether its parent was just over the limit already.")
    if unlike := meta_of(crossing.comparison.internal.runs[1]).unlike_base:
        remarks.append(
            f"It changes what {some_of(unlike)} prints or how that ends, so the work may differ too."
        )
    if search.commit and len(crossing.bad.parents) > 1:
        ranges = (f"--rev {fork[:SHORT_ID]} --rev {tip[:SHORT_ID]}" for fork, tip in crossing.branches)
        inside = " or with ".join(ranges)
        remarks.append(
            "It is a merge." + (f" To search inside it, run again with {inside}." if inside else "")
        )
    return remarks


def _is_only_a_part(own: OwnChange) -> bool:
    """Return whether other commits have a large part in the change between the ends.

    Noise alone may put the whole of a change within a limit that the ends barely break.
    """
    return own.share is not None and (
        not own.makes_most or (own.is_within_limit and not own.value.metric.noisy)
    )


def _explaining_command(crossing: Crossing) -> str:
    """Return the command that says more about what the first bad commit changed."""
    folders = [f"./{folder}" if str(folder).startswith("-") else str(folder) for folder in crossing.folders]
    if not crossing.changes:
        return shlex.join(["optstat", "diff", *folders])
    value, traits = crossing.changes[0].value, traits_of(crossing.changes[0].value.table)
    is_grouped = bool(crossing.comparison.internal.selection.by)
    name = str(value.key.get("name") or "") if value.key and not is_grouped else ""
    if name.isprintable() and name and traits.search_rank is not None:
        return shlex.join(["optstat", "explain", *folders, *(["--"] if name.startswith("-") else []), name])
    is_of_code = traits.holds_functions or traits.holds_modules or traits.holds_sections
    return shlex.join(["optstat", "diff", *folders, *(["--why"] if is_of_code else [])])


def _step_blocks(search: CommitSearch) -> list[Block]:
    """Return a grid of the commits that were tried, oldest first, and why any were skipped."""
    followed, line = search.internal.followed, search.internal.line
    if search.internal.crossing is None:
        return []
    columns = [GridColumn("step"), GridColumn("commit", "word"), GridColumn("verdict", "word")]
    if followed:
        titles = [followed.metric.name, "%", *(["95% interval"] if followed.metric.noisy else [])]
        columns += map(GridColumn, titles)
    numbered = sorted(enumerate(search.steps, 1), key=lambda each: each[1].position)
    rows: list[list[Cell]] = [
        [
            str(number),
            step.commit[:SHORT_ID],
            Span(_verdict_text(step), _TONES[step.verdict]),
            *(_figures(step, followed, search) if followed else ()),
            _cut(step.subject),
        ]
        for number, step in numbered
    ]
    reused = sum(step.is_reused for step in search.steps)
    counts = f"{counted(len(line) - 1, 'commit')} after {search.ends.base}, {counted(search.builds, 'build')}"
    title = f"Search: {counts}" + (f", {counted(reused, 'step')} measured before" if reused else "")
    notes = [f"{followed.metric.name}: {followed.name}, against {search.ends.base}"] if followed else []
    if followed and followed.metric.noisy:
        notes.append(
            f"%: each step was timed in turns with {search.ends.base}, so times of two steps do not compare"
        )
    notes += (
        f"{step.commit[:SHORT_ID]} was skipped: {_first_line(step.reason)}"
        for _, step in numbered
        if step.verdict == "skipped"
    )
    return [
        Heading(title),
        Grid([*columns, GridColumn("subject", "label")], rows),
        *(Paragraph([Span(text, "faint")], indent=1) for text in notes),
    ]


def _figures(step: Step, followed: HeldValue, search: CommitSearch) -> list[str]:
    """Return the cells for the followed value at a step. The good end's is the base of the bad end's."""
    value = search.steps[1].base if step.position == 0 else step.head
    bounds = [interval(step.ratio_low, step.ratio_high)] if followed.metric.noisy else []
    return [amount(value, followed.metric), percent(step.ratio), *bounds]


def _verdict_text(step: Step) -> str:
    return step.verdict if step.is_sure else f"probably {step.verdict}"


def _described(commit: Commit) -> str:
    return f"{commit.short_id} {_cut(commit.subject)} ({_cut(commit.author)})"


def _first_line(text: str | None) -> str:
    return _cut((text or "").partition("\n")[0].removesuffix(":"))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _entry(search: CommitSearch) -> dict[str, Any]:
    """Return the object `bisect` of the JSON output."""
    crossing, followed = search.internal.crossing, search.internal.followed
    culprit = crossing.bad if crossing and search.commit else None
    return {
        "commit": search.commit,
        "candidates": search.candidates,
        "steps": list(map(asdict, search.steps)),
        "outcome": search.outcome.value,
        "subject": culprit and culprit.subject,
        "author": culprit and culprit.author,
        "builds": search.builds,
        "followed": followed and _value_entry(followed),
        "crossing": crossing and _crossing_entry(crossing),
    }


def _crossing_entry(crossing: Crossing) -> dict[str, Any]:
    """Return the JSON object that compares the first bad commit with the last good one."""
    return {
        "good": crossing.good.id,
        "bad": crossing.bad.id,
        "is_good_proved": crossing.is_good_proved,
        "changes": list(map(_change_entry, crossing.changes)),
        "runs": list(map(str, crossing.folders)),
        "command": _explaining_command(crossing),
        "is_merge": len(crossing.bad.parents) > 1,
        "branches": crossing.branches,
    }


def _change_entry(own: OwnChange) -> dict[str, Any]:
    reading, is_noisy = own.reading, own.value.metric.noisy
    return _value_entry(own.value) | {
        "base": reading.base,
        "head": reading.head,
        "ratio": reading.ratio(reading.change),
        "ratio_low": reading.ratio(reading.low) if is_noisy else None,
        "ratio_high": reading.ratio(reading.high) if is_noisy else None,
        "share": own.share,
        "is_within_limit": own.is_within_limit,
    }


def _value_entry(value: HeldValue) -> dict[str, Any]:
    names = {"rule": value.rule.origin, "table": value.table, "key": value.key, "dims": value.dims}
    return names | {"metric": value.metric.name}


def _commit_rows(search: CommitSearch) -> pl.DataFrame:
    """Return a row for each step, and then for each candidate that was not tried. `role` marks the answer."""
    rows = {step.commit: asdict(step) for step in search.steps}
    roles = dict.fromkeys(search.candidates, "candidate") | (
        {search.commit: "culprit"} if search.commit else {}
    )
    for position, commit in enumerate(search.internal.line):
        if commit.id in roles and commit.id not in rows:
            facts = {"position": position, "author": commit.author, "subject": commit.subject}
            rows[commit.id] = {"commit": commit.id, **facts}
    ending = {"outcome": search.outcome.value}
    return pl.from_dicts(
        [row | {"role": roles.get(each)} | ending for each, row in rows.items()], infer_schema_length=None
    )
