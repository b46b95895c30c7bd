"""Hold what all readers share: the request, the size limits, and the parsing of JSON and CSV."""
