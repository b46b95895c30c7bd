"""Read profiles that say in which functions a program ran: callgrind, cachegrind, perf and folded stacks.

Each reader gives the `hotspot` table, through `hotspots`.
"""
