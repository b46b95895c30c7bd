"""Which stretches of a file's code make up which function."""
