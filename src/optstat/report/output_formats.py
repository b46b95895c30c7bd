"""The names of the output formats. This module imports nothing heavy, so the command line can list them."""

from optstat.formats.iree import IREE_FORMATS

FOR_PEOPLE = ("text", "markdown", "html")
FOR_PROGRAMS = ("json", "jsonl", "csv")
FOR_ANY_RESULT = (*FOR_PEOPLE, *FOR_PROGRAMS)
FOR_RUNS_ONLY = ("choir", "tiny-profiling")
FOR_PROFILES_ONLY = tuple(IREE_FORMATS)
OUTPUT_FORMATS = (*FOR_ANY_RESULT, *FOR_RUNS_ONLY, *FOR_PROFILES_ONLY)
