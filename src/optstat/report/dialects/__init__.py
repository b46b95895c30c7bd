"""The blocks that a report is made of, and how each output format prints them."""
