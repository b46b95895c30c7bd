"""Label ranges of addresses and of file offsets."""
