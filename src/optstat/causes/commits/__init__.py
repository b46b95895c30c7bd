"""Find the first commit that fails a gate. docs/commits.md has the rules."""
