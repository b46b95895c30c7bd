"""Read timelines of GPU kernels and of compiler passes.

They come from rocprof (AMD's GPU profiler), from MLIR (LLVM's framework for building compilers), and from any
tool that writes Chrome's trace format, such as clang and PyTorch.
"""
