"""Turn results into text. `render` is the entry point, and `output_formats` lists the formats.

`run/`, `diff/`, `causes/` and `history` each lay out one kind of result: as blocks for people, and as rows
and a JSON document for programs. `dialects/` prints these in each format, and `charts/` draws for HTML pages.
"""
