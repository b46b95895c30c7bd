"""Compile a corpus under several systems, with a cache."""
