"""Build, check and time kernels under several systems."""
