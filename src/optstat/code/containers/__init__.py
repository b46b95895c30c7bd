"""File formats that hold machine code, each read into an Image."""
