"""Account for every byte of a binary: by section, and by variable."""
