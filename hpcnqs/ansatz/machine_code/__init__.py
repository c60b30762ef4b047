"""Write kernels for the CPU at hand in Python, and call them from JAX."""
