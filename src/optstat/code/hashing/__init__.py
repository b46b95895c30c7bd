"""The hash of a function's code, which stays the same when the function moves."""
