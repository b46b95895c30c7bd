"""Link programs from the objects of two sides of a project, and run a workload on them."""
