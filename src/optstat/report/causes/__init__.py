"""Lay out the results of `explain` and `--why`, for people and for programs."""
