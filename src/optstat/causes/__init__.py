"""Find out why a row changed, from its machine code, the compiler's remarks, and bisection.

`explain.py` answers for one row or metric, and `why.py` for the code size of a whole diff.
"""
