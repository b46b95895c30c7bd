"""Start, time and schedule outside commands."""
