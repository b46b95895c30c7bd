"""A static estimate of what code costs to run. docs/ops.md has the method."""
