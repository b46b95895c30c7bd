"""These modules say which functions account for the change of a workload."""
