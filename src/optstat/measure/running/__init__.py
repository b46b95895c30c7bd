"""Run and time the workloads of built projects, and check what they print."""
