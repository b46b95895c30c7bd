"""Compile and run, to make Runs."""
