"""IREE's .ireeprof bundles. Only `run` imports Polars, so that the statistics start at once."""

IREE_FORMATS = ("iree-jsonl", "iree-text")
