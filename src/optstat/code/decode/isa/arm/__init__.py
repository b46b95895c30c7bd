"""Decode 32-bit Arm and Thumb code."""
