"""Timelines of kernels and of compiler passes."""
