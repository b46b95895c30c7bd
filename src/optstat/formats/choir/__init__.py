"""The benchmark format of the Choir compiler, and its projection."""
