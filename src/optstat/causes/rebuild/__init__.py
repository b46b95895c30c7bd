"""Get at a Run's code, and compile it again for remarks and source lines."""
