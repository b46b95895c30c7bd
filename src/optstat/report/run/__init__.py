"""Reports on single Runs."""
