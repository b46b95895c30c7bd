"""These modules select, group and summarise the tables of a Run."""
