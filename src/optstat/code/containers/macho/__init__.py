"""Read Mach-O objects, linked files and universal files."""
