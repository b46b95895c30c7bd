"""Compile a module again and again, to find the flags or the LLVM pass that make a change."""
