"""This folder describes the compilers under test, their sources and their flags, and runs one compile."""
