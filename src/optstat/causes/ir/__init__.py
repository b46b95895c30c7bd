"""Explain changes in LLVM IR: the diff of one function, and the changes that many functions share."""
