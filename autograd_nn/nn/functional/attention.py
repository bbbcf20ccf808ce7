"""Attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, as_tensor
from autograd_nn.core.primitives import widened
from autograd_nn.nn.arguments import as_input, check_broadcasts
from autograd_nn.nn.functional.activations import softmax
from autograd_nn.nn.functional.dropping import dropout
from autograd_nn.protocols import Array, ArrayLike


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value, for (..., L, E), (..., S, E) and (..., S, V).

    `attn_mask` broadcasts to (..., L, S). It is True where a query may see a key, or holds floats
    to add to the scores. `is_causal` also hides the keys after each query's own position. A query
    that may see no key gives zeros, and what is hidden plays no part even if it is NaN. `scale`
    defaults to 1 / sqrt(E).
    """
    query = as_input(query)
    dtype, query = query.dtype, widened(query)
    key, value = as_input(key, query.dtype), as_input(value, query.dtype)
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise ShapeError(
            f"Attention got query {query.shape}, key {key.shape} and value {value.shape}; "
            "it needs (..., L, E), (..., S, E) and (..., S, V)."
        )
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else float(scale))) @ key.mT
    visible: Any = np.tri(*scores.shape[-2:], dtype=bool) if is_causal else None
    sees_any = None
    if attn_mask is not None:
        mask = _checked_mask(attn_mask, scores)
        if mask.dtype != bool:
            scores, mask = scores + mask, mask != -np.inf
        visible = mask if visible is None else mask & visible
        sees_any = np.atleast_1d(visible).any(-1, keepdims=True)
    if visible is not None:
        scores = np.where(visible, scores, -np.inf)
    if sees_any is not None:
        # The softmax of nothing but -inf would be NaN.
        scores = np.where(sees_any, scores, 0)
    weights = dropout(softmax(scores), dropout_p)
    out = weights @ value if visible is None else _mix_visible(weights, value, visible)
    return as_input(out if sees_any is None else np.where(sees_any, out, 0), dtype)


def _mix_visible(weights: Tensor, value: Tensor, visible: Array) -> Tensor:
    """weights @ value, where an inf or NaN reaches only the queries that see it, as NaN."""
    finite = np.isfinite(value)
    # A mask may have one entry for all the keys, or no axis for the queries.
    seen = np.where(visible, np.ones((1, value.shape[-2]), value.dtype), 0)
    spoilt = seen @ (~finite).astype(value.dtype) > 0
    return (weights @ np.where(finite, value, 0)) * np.where(spoilt, np.nan, value.dtype.type(1))


def _checked_mask(attn_mask: ArrayLike, scores: Tensor) -> Tensor:
    mask = as_tensor(attn_mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"attn_mask must hold booleans, or floats to add to the scores, not {mask.dtype}. "
            "For ones and zeros use .astype(bool)."
        )
    check_broadcasts("attn_mask", mask.shape, scores.shape)
    return mask if mask.dtype == bool else as_input(mask, scores.dtype)
