"""Outside formats to Runs, and back."""
