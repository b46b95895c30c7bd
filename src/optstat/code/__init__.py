"""Machine code to columns: symbols, disassembly and code hashes."""
