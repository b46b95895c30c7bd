"""Read the `.ireeprof` profile bundles of IREE, a compiler and runtime for machine-learning models.

A bundle is a binary log of what ran on each device: kernel launches ("dispatches"), queue operations and
memory events. `container` walks the file, `groups` and `statistics` add up its events, `writers` prints them
as IREE's own `iree-profile` tool does, and `run` makes a Run. Only `run` imports Polars, so that the
statistics start at once.
"""

IREE_FORMATS = ("iree-jsonl", "iree-text")
