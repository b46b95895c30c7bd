"""Search for the flags or the pass that make a change."""
