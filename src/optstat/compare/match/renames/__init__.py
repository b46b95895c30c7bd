"""Pair the functions and variables that matching by name leaves over. docs/renames.md has the rules."""
