"""The charts of pages. `drawing` has their parts, `kinds` draws each kind, the rest choose the data."""
