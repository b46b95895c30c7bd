"""This folder holds `optstat replay`, which compiles a corpus under several systems, and its cache."""
