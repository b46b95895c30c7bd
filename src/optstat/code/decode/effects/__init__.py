"""What one instruction does to registers and memory, in the same terms for every instruction set."""
