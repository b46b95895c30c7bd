"""Follow values through a function to find each instruction's Role. Nothing here knows an instruction set."""
