"""These modules keep a Run on disk, and open it again."""
