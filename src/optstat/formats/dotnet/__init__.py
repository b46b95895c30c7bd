"""Read what the just-in-time compiler (JIT) of .NET and its SuperPMI tool write.

SuperPMI records what the JIT asks of the runtime while it compiles each method, and replays these recordings
("contexts") to compare two builds of the JIT. JitDisasm is the JIT's setting that prints its machine code.
"""
