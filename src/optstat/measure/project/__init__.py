"""Build a project with its own build system, once for each side, in private copies."""
