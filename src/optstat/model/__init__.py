"""This package defines Runs, their columns and their store. It imports no other package of optstat."""
