"""The result files of benchmark tools, and plain tables."""
