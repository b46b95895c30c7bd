"""Runs to a Comparison."""
