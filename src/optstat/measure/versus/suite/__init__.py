"""This folder holds the built-in suite: seven timed kernels, and five generated modules for compile time."""
