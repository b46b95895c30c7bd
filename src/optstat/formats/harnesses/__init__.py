"""Read the benchmark harnesses of Java, .NET, Rust and Python.

`processes` builds the Run for those that say which samples each process took.
"""
