"""List the files below a folder, together with the places there that could not be looked into."""

import os
import stat
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from optstat.formats.reading.request import path_text


class Listing(NamedTuple):
    """A Listing holds what lies below a folder.

    `files` are the regular files that can be read, and the links to such files. `unreadable` gives the
    reason for each path that may stand for more files, such as a broken link or a forbidden folder.
    """

    files: list[Path]
    unreadable: dict[Path, str]


def listing_of(root: Path) -> Listing:
    """Return everything below the folder `root`, except what is in `.git`. Raise if `root` cannot be listed.

    Links to folders are not followed. Such a link counts as unreadable unless its target is listed anyway.
    """
    listing = Listing([], {})
    real_root = root.resolve()

    def note_folder(error: OSError) -> None:
        """Record a folder that could not be listed."""
        if Path(error.filename) == root:
            raise error
        listing.unreadable[Path(error.filename)] = f"a folder that cannot be listed: {error.strerror}"

    for folder, folders, files in os.walk(root, onerror=note_folder):
        folders[:] = [name for name in folders if name != ".git"]
        for link in (Path(folder, name) for name in folders if os.path.islink(Path(folder, name))):
            target = link.resolve()
            if not target.is_relative_to(real_root) or ".git" in target.relative_to(real_root).parts:
                listing.unreadable[link] = "a link to a folder elsewhere, which is not followed"
        for path in map(Path(folder).joinpath, files):
            try:
                if not stat.S_ISREG(os.stat(path).st_mode):
                    continue  # A pipe, a socket or a device stores nothing.
                os.close(os.open(path, os.O_RDONLY))
            except OSError as error:
                what = "a link that cannot be followed" if os.path.islink(path) else "cannot be opened"
                listing.unreadable[path] = f"{what}: {error.strerror}"
            else:
                listing.files.append(path)
    return Listing(sorted(listing.files, key=attrgetter("parts")), dict(sorted(listing.unreadable.items())))


def unreadable_by_name(listing: Listing, root: Path) -> dict[str, str]:
    """Return why each unreadable place in the listing of `root` was not read, by its path below `root`."""
    return {path_text(path.relative_to(root).as_posix()): why for path, why in listing.unreadable.items()}


def skipped_warnings(unreadable: dict[str, str]) -> list[str]:
    """Return a warning for each place in what `unreadable_by_name` gives."""
    return [f"skipped {name}: {why}" for name, why in unreadable.items()]
