"""Read and write the benchmark results of Choir, a compiler with a JIT that is written in Zig.

Choir's "versus" benchmark records kernel run times and compile times of several systems as JSON Lines, with
the schema `choir.versus/v2`. It also writes a flatter "projection" of them, `tiny.profiling.metric/v1`.
"""
