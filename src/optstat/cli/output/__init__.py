"""Print what commands have found: to the console, as a diff with its gate, or as IREE's statistics."""
