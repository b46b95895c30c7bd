"""Turn what was measured into stored Runs."""
