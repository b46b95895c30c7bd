"""These modules write numbers and phrases for people to read."""
