"""Read a git repository without writing to it, and make private repositories that borrow its objects."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from optstat.model.errors import OptstatError, suggestion

# A git hook sets these variables, which would lead any git command back to the user's repository.
REPOSITORY_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"),
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)
SUBMODULE_MODE = "160000"
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "gc.auto=0")
# With these settings, a copy of a private repository still sees its files as unchanged.
_PRIVATE_SETTINGS = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n"


@dataclass(frozen=True)
class Repository:
    """A Repository is one of the user's git repositories, or that of a submodule."""

    top: Path  # of its working tree, which a submodule may lack
    git_folder: Path

    def ask(self, *arguments: str) -> str:
        """Return the output of a git command that only reads. Raise OptstatError if it fails."""
        where = self.top if self.top.is_dir() else self.git_folder
        return git(where, f"--git-dir={self.git_folder}", f"--work-tree={where}", *arguments)

    def names(self, *arguments: str) -> list[str]:
        """Return the entries that a git command lists when it is given `-z`."""
        return self.ask(arguments[0], "-z", *arguments[1:]).split("\0")[:-1]

    def commit_of(self, revision: str) -> str | None:
        """Return the full id of the commit that a revision names, or None if it names none."""
        try:
            named = self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision).strip()
            return self.ask("rev-parse", "--verify", "--quiet", f"{named}^{{commit}}").strip()
        except OptstatError:
            return None

    def required_commit(self, revision: str) -> str:
        """Return the full id of the commit that a revision names, or raise OptstatError."""
        if (commit := self.commit_of(revision)) and not commit.startswith("^"):
            return commit
        known = self.ask("for-each-ref", "--format=%(refname:short)").split()
        is_shallow = self.inner_path("shallow").exists()
        hint = "; this clone is shallow, so fetch it first" if is_shallow else suggestion(revision, known)
        raise OptstatError(f"--rev {revision}: {self.top} has no such commit{hint}")

    def inner_path(self, name: str) -> Path:
        """Return where git keeps a file or folder such as `objects`, which linked working trees share."""
        return self.git_folder / self.ask("rev-parse", "--git-path", name).removesuffix("\n")

    def lend_to(self, folder: Path, commit: str | None) -> None:
        """Make `folder` a repository that has this one's objects and references, with HEAD at `commit`."""
        hashing = self.ask("rev-parse", "--show-object-format").strip()
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--quiet", "--template=", f"--object-format={hashing}")
        private = folder / ".git"
        (private / "objects/info/alternates").write_bytes(bytes(self.inner_path("objects")) + b"\n")
        if (shallow := self.inner_path("shallow")).exists():
            shutil.copyfile(shallow, private / "shallow")
        with (private / "config").open("a") as settings:
            settings.write(_PRIVATE_SETTINGS)
        references = self.ask("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/heads")
        (private / "packed-refs").write_bytes(os.fsencode(references))
        (private / "info").mkdir(exist_ok=True)
        (private / "info/exclude").write_text(".optstat-*\n")
        if commit:
            git(folder, "update-ref", "--no-deref", "HEAD", commit)


def repository_at(folder: Path) -> Repository | None:
    """Return the repository whose working tree holds `folder`, or None if there is none.

    Raise OptstatError if git refuses to read the repository, as it does for another user's.
    """
    if not shutil.which("git"):
        return None
    try:
        top, git_folder = git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
    except OptstatError as error:
        if "dubious ownership" in str(error):
            raise
        return None
    return Repository(Path(top).resolve(), Path(git_folder))


def git(folder: Path, *arguments: str, given: str = "") -> str:
    """Run git in `folder` with `given` as its input, and return its output or raise OptstatError."""
    variables = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    variables |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
    variables |= {"GIT_LFS_SKIP_SMUDGE": "1"}  # A private repository has no server to download from.
    done = subprocess.run(
        ["git", *_QUIET, *arguments],
        cwd=folder,
        env=variables | {"LC_ALL": "C", "GIT_DEFAULT_REF_FORMAT": "files", "GIT_LITERAL_PATHSPECS": "1"},
        input=os.fsencode(given),
        capture_output=True,
    )
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split()[:60])
        raise OptstatError(f"{folder}: git failed: {cause}")
    return os.fsdecode(done.stdout)
