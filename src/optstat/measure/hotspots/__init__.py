"""Find the functions in which a program spends its time, by sampling it or by counting."""
