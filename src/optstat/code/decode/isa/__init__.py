"""The instruction sets. `by_architecture` picks the one that a file needs."""
