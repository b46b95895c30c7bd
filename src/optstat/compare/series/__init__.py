"""The values of each row through a series of Runs, and the steps in them."""
