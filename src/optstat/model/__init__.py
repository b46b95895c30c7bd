"""Runs, their columns and their store. Imports no other package of optstat."""
