"""The reports on single Runs, which `show`, `ops`, `profile`, `metrics` and `derive --tree` print."""
