"""Run variants of a program or a kernel, to find the files, flags or pass that make it slower or wrong."""
