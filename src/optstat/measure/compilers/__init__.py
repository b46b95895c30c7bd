"""The compilers under test, their sources and flags, and one compile."""
