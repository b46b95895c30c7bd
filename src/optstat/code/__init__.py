"""Turn machine code and IR into the columns of the function and module tables.

Each of these imports only from those before it: `tools`, `containers`, `functions`, `decode`, `hashing`,
`cost`, `analysis`, `source`, `module`, `textual`, `table_warnings`, `tables`.
"""
