"""Turn a preprocessor's output into a text that has the project's headers in it, and includes the system's.

Such a text suits two compilers whose own headers, or whose views of the C library's, exclude each other.
"""

import re

# With these flags, gcc and clang keep each #include and #define in their output.
LISTING_FLAGS = ("-dI", "-dD")

_MARKER = re.compile(rb'# \d+ "(.*)"((?: \d)*)')
_INCLUDE = re.compile(rb'#include(?:_next)? ([<"](.*?)[>"])')
_DIRECTIVE = re.compile(rb"#(define|undef) (\w+)(.*)")
# A macro that configures a header, as _GNU_SOURCE does, is empty or a number.
_SETTING = re.compile(rb"\s*(\d\w*)?\s*")


def with_own_headers_only(preprocessed: bytes) -> bytes:
    """Return the output of `-E` with LISTING_FLAGS, with an `#include` in place of each system header.

    The project's macros are expanded already. Those that may configure a system header are defined again.
    """
    lines: list[bytes] = []
    in_system = [False]  # for each open file
    own_files: set[bytes] = set()
    file, pending = b"", None
    for line in [*preprocessed.split(b"\n"), b";"]:
        if marker := _MARKER.fullmatch(line):
            file, flags = marker[1], marker[2].split()
            if b"1" in flags:
                in_system.append(in_system[-1] or (b"3" in flags and not file.startswith(b"<")))
                if pending and in_system[-1]:
                    lines.append(b"#include " + pending[1])
                elif not in_system[-1]:
                    own_files.add(b"/" + file)
                pending = None
            elif b"2" in flags and len(in_system) > 1:
                in_system.pop()
        elif line.strip() and not in_system[-1] and not file.startswith(b"<"):
            # This header was read before. Another compiler's headers may not have included it by now.
            if pending and not any(own.endswith(b"/" + pending[2].rpartition(b"./")[2]) for own in own_files):
                lines.append(b"#include " + pending[1])
            if not (pending := _INCLUDE.match(line)):
                lines.append(line)
    return b"".join(line + b"\n" for line in _without_spent_macros(lines[:-1]))


def _without_spent_macros(lines: list[bytes]) -> list[bytes]:
    """Return `lines` with only those `#define` and `#undef` lines that may matter to a later `#include`."""
    last_include = max((place for place, line in enumerate(lines) if _INCLUDE.match(line)), default=0)
    kept, defined = [], set()
    for place, line in enumerate(lines):
        directive = _DIRECTIVE.fullmatch(line)
        if directive is None:
            kept.append(line)
        elif directive[1] == b"undef":
            if place < last_include or directive[2] in defined:
                kept.append(line)
        elif place < last_include and _SETTING.fullmatch(directive[3]):
            defined.add(directive[2])
            kept.append(line)
    return kept
