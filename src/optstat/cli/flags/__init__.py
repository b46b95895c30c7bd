"""Declare the flags that commands share, and turn what the user typed into the library's own types."""
