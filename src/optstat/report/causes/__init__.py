"""Reports on why something changed."""
