"""What all readers share: the request, size limits, and the parsing of JSON and CSV."""
