"""The data with which a page lets people go from a total down to a row, and from there to its code."""
