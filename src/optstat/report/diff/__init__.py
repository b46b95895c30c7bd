"""Reports on comparisons."""
