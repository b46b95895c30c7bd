"""Read ELF objects, programs and libraries."""
