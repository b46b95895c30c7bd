"""This package derives metrics: it parses formulas and definition files, and evaluates them on a Run."""
