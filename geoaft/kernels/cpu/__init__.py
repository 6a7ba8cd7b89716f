"""The CPU kernels: numba walks the tiles, and LLVM compiles what is done to each."""
