"""Derived metrics: the language, definition files, and evaluation on a Run."""
