"""Read the result files of benchmark tools, and plain CSV tables.

Each reader's docstring says what its tool is. `repetitions` builds the Run for all of them.
"""
