"""The tuned loops and their thread pool. Arrays in, arrays out: nothing here knows a Tensor.

Small inputs go to NumPy. Large ones go to a `Program`, which is planned once for each layout.
"""

from autograd_nn.kernels.fusing.functions import fused
from autograd_nn.kernels.products import matmul

__all__ = ["fused", "matmul"]
