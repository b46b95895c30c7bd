"""Code as text for people: disassembly, and the source line of each instruction."""
