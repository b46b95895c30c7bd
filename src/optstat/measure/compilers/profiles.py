"""Find the profile that gcc's -fprofile-use reads.

gcc derives the profile's name from the object file's. optstat writes the object elsewhere, so it links the
profile to the name that gcc then looks for.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_READS_PROFILE = ("-fprofile-use", "-fbranch-probabilities")
# With these flags gcc looks beside the object, and reports a profile that does not fit without failing.
PROFILE_FLAGS = ("-fprofile-dir=/", "-Wno-error=coverage-mismatch")


def reads_profile(flags: Sequence[str]) -> bool:
    """Return whether any of gcc's `flags` asks for a profile, even if a later flag takes that back."""
    return any(flag.startswith(_READS_PROFILE) for flag in flags)


def profile_path(flags: Sequence[str], directory: Path, output: str) -> Path:
    """Return the .gcda file that gcc reads when it runs in `directory` with `flags` and `-o OUTPUT`.

    The file may not exist.
    """
    folder = _last_value(flags, ("-fprofile-use=", "-fprofile-dir="))
    name = os.path.splitext(output)[0] + ".gcda"
    if not folder:
        return directory / name
    if os.path.isabs(name):
        return directory / f"{folder}/{name}"
    # In a folder of profiles, the name is the whole path with # for each slash.
    prefix = _last_value(flags, ("-fprofile-prefix-path=",))
    candidates = []
    for working in (directory, directory.resolve()):
        path = f"{working}/{name}"
        if prefix and path.startswith(prefix):
            path = path.removeprefix(prefix).lstrip("/")
        mangled = "#".join("^" if part == ".." else part for part in path.split("/"))
        candidates.append(directory / folder / mangled)
    return next(filter(os.path.isfile, candidates), candidates[0])


def profile_problem(flags: Sequence[str], profile: Path, messages: str) -> str | None:
    """Return what gcc found amiss with the file `profile`, or None if it fits or is not to be used.

    `flags` are those of the compile, and `messages` is what gcc printed.
    """
    switches = [flag for flag in flags if flag.replace("-fno-", "-f").startswith(_READS_PROFILE)]
    if switches[-1].startswith("-fno-"):
        return None
    if not os.path.isfile(profile):
        return "gcc found no profile, and compiled without one"
    # With this message gcc still uses the counts. It hashes the path of the source as it was spelled.
    messages, moved = re.subn(r"source locations for function .* have changed.*", "", messages)
    if any(sign in messages for sign in ("coverage-mismatch]", "missing-profile]", "expected version")):
        return "the profile does not fit this source, compiler or level, so gcc left out some or all of it"
    return (
        "gcc used the profile, but it was made with another path or other lines of the source"
        if moved
        else None
    )


def _last_value(flags: Sequence[str], options: tuple[str, ...]) -> str:
    """Return the text after `=` in the last flag that starts with one of `options`, or "" if none does."""
    return next((flag.partition("=")[2] for flag in reversed(flags) if flag.startswith(options)), "")
