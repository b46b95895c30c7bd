"""Decide which rows and values of two Runs belong together."""
