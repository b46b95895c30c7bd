"""Detect the causes of one function's change in its machine code and in the compiler's remarks."""
