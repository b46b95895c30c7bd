"""This folder turns what was measured into Runs, and stores each with the recipe of its objects."""
