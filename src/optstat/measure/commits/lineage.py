"""List the commits that lead from one revision to another."""

from contextlib import suppress
from dataclasses import dataclass

from optstat.formats.reading.request import path_text
from optstat.measure.project.repository import Repository
from optstat.model.errors import OptstatError
from optstat.model.text.wording import SHORT_ID

# git ends a subject and a name at any NUL or newline, so neither can pass for the next field.
_FORMAT = "--format=%H%x00%P%x00%an%x00%s"


@dataclass(frozen=True)
class Commit:
    """A Commit has the full `id` of a git commit, those of its `parents`, its `author` and its `subject`."""

    id: str
    parents: tuple[str, ...]
    author: str
    subject: str

    @property
    def short_id(self) -> str:
        """Return the start of the id, as people are shown it."""
        return self.id[:SHORT_ID]


def commits_between(repository: Repository, good: str, bad: str) -> list[Commit]:
    """Return the commits from the revision `good` to `bad`, with both. Each is a parent of the next.

    The line follows first parents, except at a merge that has `good` only behind another parent. Raise
    OptstatError if `good` is no ancestor of `bad`.
    """
    first, last = repository.required_commit(good), repository.required_commit(bad)
    if first == last:
        raise OptstatError(f"--bisect: {good} and {bad} are the same commit")
    known = _listed(repository, "--ancestry-path", last, f"^{first}")
    if last not in known:
        raise OptstatError(f"--bisect: {_why_no_line(repository, (good, bad), first, last)}")
    known |= _listed(repository, "--max-count=1", first)
    line = [known[last]]
    while line[-1].id != first:
        line.append(next(known[parent] for parent in line[-1].parents if parent in known))
    return line[::-1]


def common_ancestor(repository: Repository, one: str, other: str) -> str | None:
    """Return the id of the latest commit from which two commits descend, or None if git knows of none."""
    with suppress(OptstatError):
        return repository.ask("merge-base", one, other).strip()
    return None


def _listed(repository: Repository, *selection: str) -> dict[str, Commit]:
    """Return the commits that `git rev-list` selects, by their ids."""
    listing = path_text(repository.ask("rev-list", "--encoding=UTF-8", _FORMAT, *selection, "--"))
    entries = (line.split("\0", 3) for line in listing.split("\n") if "\0" in line)
    return {
        commit: Commit(commit, tuple(parents.split()), author, subject)
        for commit, parents, author, subject in entries
    }


def _why_no_line(repository: Repository, names: tuple[str, str], first: str, last: str) -> str:
    """Return what to tell a user whose good revision `first` is no ancestor of the bad one, `last`."""
    good, bad = names
    ancestor = common_ancestor(repository, first, last)
    if ancestor == last:
        return f"{bad} is older than {good}; give the older revision first"
    if ancestor:
        return f"{good} is no ancestor of {bad}; start where they part, with --rev {ancestor[:SHORT_ID]}"
    if repository.inner_path("shallow").exists():
        return f"this clone is shallow, and lacks the commits from {good} to {bad}; run git fetch --unshallow"
    return f"{good} and {bad} have no history in common"
