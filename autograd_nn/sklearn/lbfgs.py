"""SciPy's L-BFGS on a model's parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from autograd_nn.core import Tensor, enable_grad
from autograd_nn.transforms import gradients


def minimise(
    objective: Callable[[], Tensor], parameters: Sequence[Tensor], **options: float
) -> OptimizeResult:
    """Leave `parameters` at a minimum of `objective()`, and return SciPy's report."""
    ends = np.cumsum([p.size for p in parameters])[:-1]

    def put(flat: np.ndarray) -> None:
        for parameter, values in zip(parameters, np.split(flat, ends), strict=True):
            parameter.data = values.reshape(parameter.shape)

    def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        put(flat)
        with enable_grad():
            value = objective()
        return value.item(), _flat(gradients(value, list(parameters)))

    report = minimize(
        value_and_gradient, _flat(parameters), method="L-BFGS-B", jac=True, options=options
    )
    put(report.x)
    if not np.isfinite(report.fun):
        raise FloatingPointError(f"L-BFGS ended at a loss of {report.fun}.")
    return report


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.concatenate([tensor.numpy().ravel() for tensor in tensors], dtype=np.float64)
