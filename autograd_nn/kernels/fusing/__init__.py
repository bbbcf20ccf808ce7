"""From NumPy code to fused kernels.

The code runs once on `symbols`, which gives a graph of array operations. `grouping` decides which
share a loop, and `lowering` emits the kernel calls. `functions` does all three for one function.
"""
