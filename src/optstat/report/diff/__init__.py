"""The reports on comparisons: the diff of two systems, the ranking of several, and the outcome of the gate.

`report` puts the parts together. `data` holds the output for programs, and the other modules lay out blocks.
"""
