"""The tuned loops and their thread pool. Arrays in, arrays out: nothing here knows a Tensor.

Small inputs go to NumPy. Large ones go to a `Program`, which is planned once for each layout.
`sizes.goes_native` makes that choice, and `numpy_only` overrules it. An op's `kernel` is `FUSED`,
or one of the records in `tuned`.
"""

from autograd_nn.kernels.sizes import FUSED, Kernel, numpy_only

__all__ = ["FUSED", "Kernel", "numpy_only"]
