"""Decode WebAssembly code."""
