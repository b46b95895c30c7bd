"""Tell which language some code as text is in."""

import re

from optstat.code.containers.marks import BITCODE_MAGICS

HEAD_BYTES = 1 << 16
# Each language has a pattern that its files show near their start, a reader in this folder and a rule table.
_MARKS = {
    "ptx": re.compile(rb"(?m)^\s*\.version\s+\d+\.\d+\s*(//.*\s*)*\.target\s"),
    "llvm-ir": re.compile(
        rb'(?m)^(\xef\xbb\xbf)?[ \t]*(; ModuleID = |source_filename = "'
        rb"|target (triple|datalayout) = |(define|declare) [^@\n]*@)"
    ),
    "vyre": re.compile(
        rb'\A\W*\{[^\0]*"(child_bodies|workgroup_size|memory_class)"\s*:|\A\W*\{[^\0]*"body"\s*:\s*\{\s*"ops"'
    ),
}
LANGUAGES = tuple(_MARKS)


def language_of(head: bytes | memoryview, name: str = "") -> str | None:
    """Return "ptx", "llvm-ir" or "vyre" for a file that starts with `head`, or None if it is none of them.

    LLVM bitcode counts as "llvm-ir", unless the file's `name` ends in `.o` or `.obj`. Such a file was made
    for link-time optimisation, and gives None.
    """
    head = bytes(head[:HEAD_BYTES])
    if head.startswith(BITCODE_MAGICS):
        return None if name.endswith((".o", ".obj")) else "llvm-ir"
    if b"\0" in head:
        return None
    head = head.replace(b"\r", b"\n")
    return next((language for language, mark in _MARKS.items() if mark.search(head)), None)
