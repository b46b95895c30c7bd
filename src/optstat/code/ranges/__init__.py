"""Account for every byte of a binary, by labelling ranges of its addresses and of its file."""
