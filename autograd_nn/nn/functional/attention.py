"""Attention, as one op whose kernel takes one head at a time, so that the scores stay in the cache.

The op takes the query, the key, the value and perhaps a mask, of booleans or of floats. Every query
must see some key, and causality goes with no mask. The rule computes the weights again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograd_nn.core import Op, ShapeError, Tensor, apply, as_tensor, builtin
from autograd_nn.core.primitives import widened
from autograd_nn.kernels import Kernel
from autograd_nn.kernels.fusing.repeats import for_each_matrix, stopping_unless_finite
from autograd_nn.kernels.fusing.symbols import Symbol
from autograd_nn.kernels.precision import matmul
from autograd_nn.kernels.sizes import LARGE_PRODUCT
from autograd_nn.nn.arguments import as_input, check_broadcasts, probability
from autograd_nn.nn.functional.activations import below_peak, softmax_op
from autograd_nn.nn.functional.dropping import dropout
from autograd_nn.ops.batching import aligned
from autograd_nn.protocols import Array, ArrayLike, Shape

_MOST_KEPT = 1 << 20  # scores of a whole batch that the last-level cache can hold until backward
_MOST_SCORES = 1 << 16  # at a time: a few such arrays fit the second-level cache
_FEWEST_QUERIES = 32  # at a time, so that each key is used often enough to repay fetching it
_MOST_BLOCKS = 8  # of queries, as each has to be planned
_CAUSAL_BLOCKS = 4  # skip three quarters of what is hidden


def _visible(query: Array, key: Array, mask: Sequence[Array], is_causal: bool, at: int = 0) -> Any:
    """Where a query sees a key, or None for everywhere. The first query has the position `at`."""
    if mask:
        return mask[0] if mask[0].dtype == bool else mask[0] != -np.inf
    return np.tri(query.shape[-2], key.shape[-2], at, bool) if is_causal else None


def _only(visible: Array | None, x: Array, otherwise: float) -> Array:
    return x if visible is None else np.where(visible, x, otherwise)


def _weights(query: Array, key: Array, mask: Sequence[Array], visible: Array | None) -> Array:
    scores = matmul(query, key.mT)
    if mask and mask[0].dtype != bool:
        scores = scores + mask[0]
    scores = _only(visible, scores, -np.inf)
    if type(scores) is not Symbol:
        return softmax_op(scores, axis=scores.ndim - 1)
    # A vector loop takes three times as long over an exp() that underflows, as the hidden ones do.
    shifted = below_peak(scores, -1)
    vanishes = shifted < math.log(np.finfo(scores.dtype).smallest_subnormal) - 1
    weights = np.where(vanishes, 0, np.exp(np.where(vanishes, 0, shifted)))
    return weights * (1 / weights.sum(-1, keepdims=True))


def _attend(
    query: Array,
    key: Array,
    value: Array,
    *mask: Array,
    scale: float,
    is_causal: bool,
    dropout_p: float = 0,
) -> Array:
    visible = _visible(query, key, mask, is_causal)
    weights: Any = _weights(query * scale, key, mask, visible)
    weights = dropout(weights, dropout_p) if dropout_p else weights
    if visible is None:
        return matmul(weights, value)
    # An inf or NaN among the values reaches only the queries that see it, as NaN.
    finite, one = np.isfinite(value), value.dtype.type(1)
    # A mask may have one entry for all the keys.
    seen = np.where(visible, np.ones((1, value.shape[-2]), value.dtype), 0)
    spoilt = matmul(seen, np.where(finite, 0, one)) > 0
    return matmul(weights, np.where(finite, value, 0)) * np.where(spoilt, np.nan, one)


def _blocks(
    query: Array, key: Array, mask: Sequence[Array], is_causal: bool
) -> Iterator[tuple[tuple, tuple, Array, Array | None]]:
    """For a few queries at a time: their index, their keys' index, the weights, what is visible.

    Under causality a block has no use for the keys after its last query, so small ones save work.
    """
    length = query.shape[-2]
    count = length * key.shape[-2] / _MOST_SCORES
    count = min(max(count, _CAUSAL_BLOCKS if is_causal else 1), _MOST_BLOCKS)
    size = max(math.ceil(length / count / _FEWEST_QUERIES), 1) * _FEWEST_QUERIES
    for at in range(0, max(length, 1), size):
        rows = np.s_[..., at : at + size, :]
        keys = np.s_[..., : at + size if is_causal else None, :]
        own = [x if x.shape[-2] == 1 else x[rows] for x in mask]
        visible = _visible(query[rows], key[keys], own, is_causal, at)
        yield rows, keys, _weights(query[rows], key[keys], own, visible), visible


def _joined(blocks: Sequence[Array]) -> Array:
    return np.concatenate(blocks, -2) if blocks[1:] else blocks[0]


def _added(blocks: Sequence[Array]) -> Array:
    """The sum of arrays that start at the same row. None is shorter than the one before."""
    total = blocks[0]
    for block in blocks[1:]:
        if (length := total.shape[-2]) == block.shape[-2]:
            total = total + block
        else:
            total = _joined([total + block[..., :length, :], block[..., length:, :]])
    return total


def _attend_to_finite(
    query: Array, key: Array, value: Array, *mask: Array, scale: float, is_causal: bool
) -> list[Array]:
    blocks = _blocks(query * scale, key, mask, is_causal)
    return [_joined([matmul(weights, value[keys]) for _, keys, weights, _ in blocks])]


def _kernel(*inputs: Symbol, scale: float, is_causal: bool) -> Symbol:
    """A hidden value that is inf or NaN shows in the result, and is then left to `_attend`."""
    (out,) = for_each_matrix(_attend_to_finite, *inputs, scale=scale, is_causal=is_causal)
    return stopping_unless_finite(out) if inputs[3:] or is_causal else out


def _shares_of_head(
    query: Array, key: Array, value: Array, g: Array, *mask: Array, scale: float, is_causal: bool
) -> list[Array]:
    query, shares = query * scale, []
    for rows, keys, weights, visible in _blocks(query, key, mask, is_causal):
        of_weights = _only(visible, matmul(g[rows], value[keys].mT), 0)
        of_scores = _only(visible, softmax_op.rules[0](of_weights, weights, None, axis=-1), 0)
        of_query, of_key = matmul(of_scores, key[keys]), matmul(of_scores.mT, query[rows])
        shares.append((of_query, of_key, matmul(weights.mT, g[rows]), of_scores))
    queries, keys, values, scores = zip(*shares, strict=True)
    of_mask = [_joined(scores) for x in mask if x.dtype != bool]
    return [_joined(queries) * scale, _added(keys), _added(values), *of_mask]


def _shares_of_heads(*arrays: Array, **how: Any) -> Sequence[Array]:
    return for_each_matrix(_shares_of_head, *arrays, **how)


def _multiply_adds(query: np.ndarray, key: np.ndarray, *others: np.ndarray, **how: Any) -> int:
    """None count for a query or two, as in generation: BLAS does as well, and needs no plan."""
    return query.size * key.shape[-2] if query.shape[-2] > 2 else 0


_backward = Op(
    "attention backward",
    _shares_of_heads,
    kernel=Kernel(_shares_of_heads, LARGE_PRODUCT, _multiply_adds),
)


def _shares(g: Array, out: None, *inputs: Array, **how: Any) -> list[Array | None]:
    shares = _backward.compute(_backward.forward, (*inputs[:3], g, *inputs[3:]), how)
    return [*shares, None][: len(inputs)]  # A mask of booleans has none.


def _what_is_seen(
    used: Array, query: Array, key: Array, value: Array, *mask: Array, **how: Any
) -> list[Array]:
    visible, queries = _visible(query, key, mask, how["is_causal"]), used.any(-1, keepdims=True)
    if visible is None:
        return [queries, queries.any(-2, keepdims=True), used.any(-2, keepdims=True)]
    seen = queries & visible & np.ones(key.shape[-2], bool)
    values = matmul(seen.mT.astype(np.float32), used.astype(np.float32)) > 0
    return [queries, seen.any(-2)[..., None], values, queries][: 3 + len(mask)]


attention_op: Op = builtin(
    "attention",
    _attend,
    _shares,
    joint=True,
    reads="inputs",
    reach=_what_is_seen,
    batch=lambda batched, *inputs, **how: attention_op(*aligned(batched, inputs), **how),
    kernel=Kernel(_kernel, LARGE_PRODUCT, _multiply_adds),
    input_names=("query", "key", "value", "mask"),
    formula="w @ value, where w = softmax(query @ key.mT · scale) over the keys that a query sees.",
    gradient=(
        "The value gets w.mT @ g. With s, the softmax's share of g @ value.mT, the query gets "
        "s @ key · scale, and the key gets s.mT @ query · scale."
    ),
)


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
    scale = query.shape[-1] ** -0.5 if scale is None else float(scale)
    length, keys = query.shape[-2], key.shape[-2]
    scores = (*np.broadcast_shapes(query.shape[:-2], key.shape[:-2]), length, keys)
    # The op spares little where dropout draws for every score anyway, or where there are few
    # scores and no hidden ones: those are quicker to keep than to compute again.
    is_plain = attn_mask is None and not is_causal and math.prod(scores) <= _MOST_KEPT
    is_composed = probability("The dropout probability", dropout_p) or is_plain

    def attend(*inputs: Any, is_causal: bool = False) -> Any:
        if is_composed:
            return _attend(*inputs, scale=scale, is_causal=is_causal, dropout_p=dropout_p)
        return apply(attention_op, *inputs, scale=scale, is_causal=is_causal)

    # What is hidden altogether is taken out by selection, so the backward pass knows it is unused.
    if attn_mask is None:
        if is_causal and keys > (stop := max(length, 1)):
            key, value = key[..., :stop, :], value[..., :stop, :]
        return as_input(attend(query, key, value, is_causal=bool(is_causal)), dtype)

    mask: Any = np.atleast_2d(_checked_mask(attn_mask, scores, query.dtype))
    is_boolean = mask.dtype == bool
    if is_causal:
        earlier = np.tri(length, keys, dtype=bool)
        mask = mask & earlier if is_boolean else np.where(earlier, mask, -np.inf)
    visible = _visible(query, key, [mask], False)
    sees_any, is_seen = visible.any(-1, keepdims=True), visible.any(-2)[..., None]
    # The softmax of nothing but -inf would be NaN.
    mask = mask | ~sees_any if is_boolean else np.where(sees_any, mask, 0)
    seen = [np.where(is_seen, x, 0) for x in (key, value)]
    return as_input(np.where(sees_any, attend(np.where(sees_any, query, 0), *seen, mask), 0), dtype)


def _checked_mask(attn_mask: ArrayLike, shape: Shape, dtype: np.dtype) -> Tensor:
    mask = as_tensor(attn_mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"attn_mask must hold booleans, or floats to add to the scores, not {mask.dtype}. "
            "For ones and zeros use .astype(bool)."
        )
    check_broadcasts("attn_mask", mask.shape, shape)
    return mask if mask.dtype == bool else as_input(mask, dtype)
