"""List the commits between two revisions, and measure any of them on demand, for `build --bisect`."""
