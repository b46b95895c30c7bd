"""The answers that `explain` gives, with one module for each kind of thing that it is asked about."""
