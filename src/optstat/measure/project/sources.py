"""Take a clean copy of a project's working tree or of one of its revisions, from which sides are built."""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from optstat.measure.compilers.flags import ASSEMBLY_SUFFIXES, SOURCE_SUFFIXES
from optstat.measure.project.products import (
    Product,
    is_made_by_cmake,
    is_output_folder,
    is_staged_run,
    product_at,
)
from optstat.measure.project.repository import SUBMODULE_MODE, Repository, git, repository_at
from optstat.measure.project.shelf import remove_tree
from optstat.model.errors import OptstatError

_VENDORED = re.compile(r"(?i)(^|/)(vendor(ed)?|(third|3rd)[-_]?party|extern(al)?s?|prebuilt|sdk)/")
_LIBRARY = re.compile(r".*\.(a|dylib|dll|lib|so(\.\d+)*)")
_LONG_AGO = 86400  # in seconds since 1970; make takes a time of 0 for a missing file


@dataclass(frozen=True)
class Origin:
    """An Origin says where a project's files come from."""

    project: Path  # absolute, without symbolic links
    repository: Repository | None

    @property
    def top(self) -> Path:
        """Return the folder that is copied: the whole repository, since a project may use its other parts."""
        return self.repository.top if self.repository else self.project

    @property
    def subfolder(self) -> Path:
        """Return the project's path relative to `top`."""
        return self.project.relative_to(self.top)


@dataclass
class Sources:
    """A Sources is a copy of the files of one revision or of the working tree, with nothing built in it."""

    folder: Path
    commit: str | None
    left_out: dict[str, str] = field(default_factory=dict)  # why each path was not copied
    warnings: list[str] = field(default_factory=list)

    def copy_to(self, folder: Path) -> None:
        """Replace `folder` with a copy of these sources."""
        remove_tree(folder)
        shutil.copytree(self.folder, folder, symlinks=True)


def origin_of(given: Path, *, needs_repository: bool) -> Origin:
    """Return the Origin of the project in the folder `given`, or raise OptstatError if it cannot be one.

    Unless it `needs_repository`, a folder of which the repository around it tracks nothing stands alone.
    """
    if not given.is_dir():
        raise OptstatError(f"{given}: {'is not a folder' if given.exists() else 'No such file or directory'}")
    project = given.resolve()
    repository = repository_at(project)
    if repository is None and needs_repository:
        cause = "is not in a git repository" if shutil.which("git") else "git was not found"
        raise OptstatError(f"{given}: {cause}, which --rev needs")
    is_inside = repository and repository.top != project and not needs_repository
    if repository and is_inside and not repository.names("ls-files", "--", str(project)):
        repository = None
    return Origin(project, repository)


def working_tree_sources(origin: Origin, folder: Path) -> Sources:
    """Copy the working tree to `folder`, without what git ignores and what earlier builds have made."""
    sources = Sources(folder, origin.repository.commit_of("HEAD") if origin.repository else None)
    (folder / origin.subfolder).mkdir(parents=True)
    if origin.repository:
        tracked = _copy_repository(origin.repository, folder, sources)
    else:
        tracked = set()
        _copy_files(origin.top, folder, list(_files_below(origin.top, sources)))
    _make_safe(sources, origin, tracked)
    return sources


def revision_sources(origin: Origin, revision: str, commit: str, folder: Path) -> Sources:
    """Check `commit` out in `folder`, with its submodules. `revision` is how the user named it."""
    assert origin.repository
    sources = Sources(folder, commit)
    _check_out(origin.repository, commit, folder, sources)
    if not (folder / origin.subfolder).is_dir() or (folder / origin.subfolder).is_symlink():
        raise OptstatError(f"--rev {revision}: has no folder {origin.subfolder}")
    # With one time for all files, make does not remake the generated files that were committed.
    files, moment = list(files_in(folder)), time.time() - 2
    for path in files:
        os.utime(path, (moment, moment), follow_symlinks=False)
    if any(path.endswith("/.gitattributes") and _uses_large_file_storage(Path(path)) for path in files):
        sources.warnings.append("files in Git LFS are only pointers in the copy of a revision")
    _make_safe(sources, origin, set(files))
    return sources


def files_in(folder: Path) -> Iterator[str]:
    """Yield the paths of the files and symbolic links below `folder`, apart from those in any `.git`."""
    with os.scandir(folder) as found:
        entries = [entry for entry in found if entry.name != ".git"]
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from files_in(Path(entry.path))
        else:
            yield entry.path


def _uses_large_file_storage(attributes: Path) -> bool:
    """Return whether a .gitattributes file hands any files to Git LFS."""
    return attributes.is_file() and b"filter=lfs" in attributes.read_bytes()


def _copy_repository(repository: Repository, folder: Path, sources: Sources) -> set[str]:
    """Copy a repository's working tree to `folder`, and return the paths of the tracked files' copies."""
    repository.lend_to(folder, repository.commit_of("HEAD"))
    staged = repository.names("ls-files", "--stage")
    git(folder, "update-index", "-z", "--index-info", given="".join(f"{entry}\0" for entry in staged))
    names = list(dict.fromkeys(entry.partition("\t")[2] for entry in staged))
    tracked = {str(folder / name) for name in names}
    untracked = repository.names("ls-files", "--others", "--exclude-standard")
    holding_tracked = {parent for name in names for parent in Path(name).parents}
    folders = {parent for name in untracked for parent in (Path(name), *Path(name).parents)} - holding_tracked
    outputs = {path for path in folders if path.name and is_output_folder(repository.top / path)}
    names += [name for name in untracked if outputs.isdisjoint((Path(name), *Path(name).parents))]
    for name in repository.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        sources.left_out[str((folder / name).relative_to(sources.folder))] = "git ignores it"
    for name in _copy_files(repository.top, folder, names):
        inner = repository_at(repository.top / name) if (repository.top / name / ".git").exists() else None
        if inner and inner.top != repository.top:
            tracked |= _copy_repository(inner, folder / name, sources)
    return tracked


def _files_below(top: Path, sources: Sources) -> Iterator[str]:
    """Yield the paths, relative to `top`, of its files, links and folders, apart from folders of output."""
    for parent, folders, files in os.walk(top):
        here = Path(parent).relative_to(top)
        for name in [name for name in folders if name == ".git" or is_output_folder(Path(parent, name))]:
            folders.remove(name)
            sources.left_out[str(here / name)] = "it holds the output of an earlier command"
        yield from (str(here / name) for name in (*folders, *files) if name != ".git")


def _copy_files(top: Path, folder: Path, names: list[str]) -> list[str]:
    """Copy the files and links `names` from `top` to `folder`, and return the names that are folders.

    Those are made empty. Names that no longer exist are skipped, and so are pipes and sockets.
    """
    folders, parents, now = [], set(), time.time_ns()
    for name in names:
        original, copy = top / name, folder / name
        try:
            facts = original.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        if (parent := os.path.dirname(name)) not in parents:
            # git still lists the files of a folder that has been replaced by a link.
            if original.parent.resolve() != original.parent:
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            parents.add(parent)
        if stat.S_ISDIR(facts.st_mode):
            copy.mkdir(exist_ok=True)
            folders.append(name)
        elif stat.S_ISLNK(facts.st_mode):
            copy.symlink_to(os.readlink(original))
        elif stat.S_ISREG(facts.st_mode):
            shutil.copy(original, copy)
            os.utime(copy, ns=(now, min(facts.st_mtime_ns, now)))
    return folders


def _check_out(repository: Repository, commit: str, folder: Path, sources: Sources) -> None:
    """Write the files of a commit to `folder`, and those of its submodules at the commits that it records."""
    repository.lend_to(folder, commit)
    git(folder, "-c", "submodule.recurse=false", "read-tree", "--reset", "-u", "HEAD")
    for entry in repository.names("ls-tree", "-r", commit):
        if not entry.startswith(SUBMODULE_MODE):
            continue
        facts, _, path = entry.partition("\t")
        wanted, name = facts.split()[2], (folder / path).relative_to(sources.folder)
        known = list(_submodule_repositories(repository, folder, path))
        if holder := next((inner for inner in known if inner.commit_of(wanted)), None):
            _check_out(holder, wanted, folder / path, sources)
        elif known:
            raise OptstatError(f"submodule {name} lacks commit {wanted}, which {commit[:12]} needs; fetch it")
        else:
            sources.warnings.append(f"submodule {name} is empty, since it was never fetched")


def _submodule_repositories(repository: Repository, copy: Path, path: str) -> Iterator[Repository]:
    """Yield the repositories that may hold the submodule at `path`, going by the .gitmodules in `copy`."""
    top = repository.top / path
    if (top / ".git").exists() and (inner := repository_at(top)) and inner.top == top:
        yield inner
    if not (copy / ".gitmodules").is_file():
        return
    for setting in git(copy, "config", "-z", "--file", ".gitmodules", "--list").split("\0"):
        named = re.fullmatch(rf"submodule\.(.+)\.path\n{re.escape(path)}", setting)
        if named:
            # A linked working tree has submodules of its own, but those of the main one will do.
            homes = (repository.git_folder, repository.inner_path("config").parent)
            folders = (home / "modules" / named[1] for home in homes)
            yield from (Repository(top, folder) for folder in folders if folder.is_dir())


def _make_safe(sources: Sources, origin: Origin, tracked: set[str]) -> None:
    """Remove earlier builds' products from a fresh copy, and turn its links away from the original.

    `tracked` has the paths of the files in the copy that git tracks.
    """
    files = list(files_in(sources.folder))
    products = {path: kind for path in files if not os.path.islink(path) and (kind := product_at(path))}
    was_built = any(kind is Product.OBJECT and path not in tracked for path, kind in products.items())
    stems = {
        os.path.splitext(path)[0] for path in files if path.endswith(SOURCE_SUFFIXES + ASSEMBLY_SUFFIXES)
    }
    for path in files:
        name, kind = path.removeprefix(f"{sources.folder}/"), products.get(path)
        is_of_cmake = is_made_by_cmake(Path(path)) or "CMakeFiles" in name.split(os.sep)
        if path in tracked:
            is_stale = kind in (Product.OBJECT, Product.STATE) and os.path.splitext(path)[0] in stems
        else:
            is_given = _VENDORED.search(name) or not was_built
            is_stale = (bool(kind) and not (is_given and _LIBRARY.fullmatch(name))) or is_staged_run(
                Path(path)
            )
        if is_stale or is_of_cmake:
            os.unlink(path)
            sources.left_out[name] = "it looks like the product of an earlier build"
        elif os.path.islink(path):
            _redirect_link(sources, origin, name)
        elif kind:
            os.utime(path, (_LONG_AGO, _LONG_AGO))  # If the build can make this file, it will.
    for index in sources.folder.rglob(".git/index"):
        git(index.parents[1], "update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")


def _redirect_link(sources: Sources, origin: Origin, name: str) -> None:
    """Make the copy of the symbolic link `name` lead to what it did, but never into the original project."""
    link, original = sources.folder / name, origin.top / name
    text = os.readlink(link)
    is_inside = not os.path.isabs(text) and not os.path.normpath(Path(name).parent / text).startswith("..")
    if is_inside and os.path.normpath(text) == text.rstrip("/"):
        return
    target = Path(os.path.realpath(original.parent / text))
    link.unlink()
    if target.is_relative_to(origin.top):
        link.symlink_to(os.path.relpath(target, original.parent))
    elif origin.top.is_relative_to(target):
        sources.left_out[name] = "it is a link to a folder that holds the project"
    elif is_output_folder(target) or product_at(target) is Product.OBJECT:
        sources.left_out[name] = "it is a link to the output of an earlier build"
    else:
        link.symlink_to(target)
