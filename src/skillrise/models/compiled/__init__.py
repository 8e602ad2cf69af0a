"""C kernels for a CPU, compiled on first use. Without GCC, PyTorch does their work."""
