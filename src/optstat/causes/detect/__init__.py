"""Find the causes of one function's change in its code."""
