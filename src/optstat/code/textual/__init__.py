"""Code that is text. Each reader here turns a file into functions and their instructions."""
