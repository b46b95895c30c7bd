"""Open the machine code of a Run, and compile its modules again to get remarks and source lines."""
