"""Declare the info fields by which a diff recognises a renamed function. They are stored, and not printed."""

from optstat.model.columns import Info

SKETCH, REFERENCES = UNPRINTED = "code_sketch", "code_references"
SKETCH_COLUMNS = (
    Info(SKETCH, "Stored and not printed: a digest of the instructions, to find similar code."),
    Info(REFERENCES, "Stored and not printed: digests of the callees, variables and constants."),
)
