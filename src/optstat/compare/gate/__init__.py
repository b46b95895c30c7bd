"""Read the rules of a gate, and hold comparisons against them."""
