"""How a Run is kept on disk."""
