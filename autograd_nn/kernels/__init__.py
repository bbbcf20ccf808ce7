"""The tuned loops and their thread pool. Arrays in, arrays out: nothing here knows a Tensor.

Small inputs go to NumPy. Large ones go to a `Program`, which is planned once for each layout.
`sizes.goes_native` makes that choice, and `numpy_only` overrules it.
"""

from importlib import import_module
from typing import Any

from autograd_nn.kernels.bulk import matmul
from autograd_nn.kernels.fusing.functions import fused
from autograd_nn.kernels.loading import LOADING
from autograd_nn.kernels.sizes import numpy_only

FUSED = "fused"  # as an op's kernel: its own functions become loops

__all__ = ["FUSED", "fused", "matmul", "numpy_only"]


def __getattr__(name: str) -> Any:
    """The planning modules load when large work first needs them, which keeps the import quick."""
    if name in ("loops", "products", "program"):
        with LOADING:
            return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
