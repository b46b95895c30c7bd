"""Read COFF objects, PE files and the PDBs that name their functions."""
