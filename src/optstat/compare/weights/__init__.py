"""Give each compared function its share of a profile, for `diff --weight`."""
