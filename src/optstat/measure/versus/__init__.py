"""This folder holds `optstat versus`, which builds, checks and times kernels under several systems."""
