"""This folder holds the C code that runs beside a kernel or inside a compiler, and builds and runs it."""
