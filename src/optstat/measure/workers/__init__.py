"""This folder holds the programs in which a compiler runs in process, such as llvmlite or a user's JIT.

They start once for each sample, so they import little. Stored recipes name these modules, so they must not
be moved or renamed.
"""
