"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn import kernels
from autograd_nn.core import builtin, implements


def _left_share(g: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return matmul(b, g) if b.ndim == 2 else matmul(b, g[..., None])[..., 0]
    return matmul(g, b.mT)


def _right_share(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return matmul(g, a) if a.ndim == 2 else matmul(g[..., None, :], a)[..., 0, :]
    if b.ndim == 2 < a.ndim:
        # One product over all the rows spares a stack of matrices that would only be summed.
        rows = a.size // a.shape[-1] if a.size else 0
        if rows:
            a, g = a.reshape(rows, -1), g.reshape(rows, g.shape[-1])
    return matmul(a.mT, g)


matmul = builtin("matmul", kernels.matmul, _left_share, _right_share, reads="inputs")
implements(np.matmul)(matmul)
