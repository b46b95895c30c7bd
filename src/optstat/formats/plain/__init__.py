"""Read a user's own CSV or TSV table, which declares nothing about its columns.

`table` gives each column its role. `figures` reads a column of numbers, `unit_column` applies a column of
units, and `sweeps` tells the numbers that were chosen from those that were measured.
"""
