"""Debug information: where it is kept, and what it says of the source of each function and variable."""
