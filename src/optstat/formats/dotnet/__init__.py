"""What the .NET JIT and its SuperPMI tool write."""
