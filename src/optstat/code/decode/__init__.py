"""Machine code decoded into instructions, and counted by category."""
