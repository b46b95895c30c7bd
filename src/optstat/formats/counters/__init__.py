"""Read dumps of hardware counters, which count events such as instructions and cache misses.

The dumps come from rocprof (AMD's GPU profiler), Nsight Compute (NVIDIA's) and Linux's `perf stat`.
"""
