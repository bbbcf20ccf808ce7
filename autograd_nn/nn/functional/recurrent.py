"""One step of a recurrent layer: the op of `cells`, on a sequence of length 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import Op, ShapeError, Tensor, apply
from autograd_nn.nn.arguments import as_input
from autograd_nn.nn.functional import cells
from autograd_nn.nn.functional.dense import as_bias, linear
from autograd_nn.protocols import ArrayLike, Shape

State = tuple[Tensor, ...]  # h, and for an LSTM also c
GATES = {cells.rnn_tanh: 1, cells.rnn_relu: 1, cells.gru: 3, cells.lstm: 4}


def first_state(
    layer: object, op: Op, hx: ArrayLike | None, shape: Shape, dtype: np.dtype
) -> State:
    """The parts of `hx`, each of which must have `shape`, or zeros."""
    names = op.input_names[3:]
    if hx is None:
        return (Tensor(np.zeros(shape, dtype)),) * len(names)
    parts = hx if len(names) > 1 else [hx]
    if not isinstance(parts, tuple | list) or len(parts) != len(names):
        raise TypeError(f"{layer} needs its state as a pair ({', '.join(names)}).")
    state = tuple(as_input(part, dtype) for part in parts)
    for name, part in zip(names, state, strict=True):
        if part.shape != shape:
            raise ShapeError(
                f"{layer} got {name} of shape {part.shape}; for this input it needs {shape}."
            )
    return state


def states(op: Op, x: Tensor, state: State, weights: Sequence[Any]) -> State:
    """Each part of the state after each step of `x`, which is (L, N, features) or (L, features).

    The weights are weight_ih, weight_hh, bias_ih and bias_hh.
    """
    if x.ndim == 2:
        parts = states(op, x[:, None], tuple(part[None] for part in state), weights)
        return tuple(part[:, 0] for part in parts)
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    # The input's part needs no state, so one product serves all time steps.
    from_input = linear(x, weight_ih, bias_ih)
    rows, dtype = from_input.shape[-1], from_input.dtype
    bias = np.zeros(rows, dtype) if bias_hh is None else as_bias(bias_hh, rows, dtype)
    return apply(op, from_input, as_input(weight_hh, dtype), bias, *state)[:-1]


def _step(op: Op, input: ArrayLike, hx: ArrayLike | None, *weights: Any) -> State:
    name, (w_ih, w_hh) = f"{op.name}_cell", map(as_input, weights[:2])
    x, size = as_input(input, w_ih.dtype), w_hh.shape[-1]
    rows = GATES[op] * size
    if x.ndim not in (1, 2) or (w_ih.shape, w_hh.shape) != ((rows, x.shape[-1]), (rows, size)):
        raise ShapeError(
            f"{name} got input of shape {x.shape} and weights of {w_ih.shape} and {w_hh.shape}; it "
            f"needs one step, (N, features), and weights of ({rows}, features) and {rows, size}."
        )
    state = first_state(name, op, hx, (*x.shape[:-1], size), x.dtype)
    return tuple(part.squeeze(0) for part in states(op, x[None], state, weights))


def rnn_tanh_cell(
    input: ArrayLike,
    hx: ArrayLike | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
) -> Tensor:
    """tanh(input @ w_ih.T + b_ih + hx @ w_hh.T + b_hh), for (N, features) and (N, H) or None.

    >>> rnn_tanh_cell([[1.0]], [[2.0]], [[2.0]], [[-1.0]]).tolist()
    [[0.0]]
    """
    return _step(cells.rnn_tanh, input, hx, w_ih, w_hh, b_ih, b_hh)[0]


def rnn_relu_cell(
    input: ArrayLike,
    hx: ArrayLike | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
) -> Tensor:
    """`rnn_tanh_cell` with a ReLU in place of tanh.

    >>> rnn_relu_cell([[1.0]], [[2.0]], [[3.0]], [[1.0]]).tolist()
    [[5.0]]
    """
    return _step(cells.rnn_relu, input, hx, w_ih, w_hh, b_ih, b_hh)[0]


def gru_cell(
    input: ArrayLike,
    hx: ArrayLike | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
) -> Tensor:
    """One step of `nn.GRU`: the next h, (N, H), from weights of (3 H, features) and (3 H, H).

    >>> gru_cell([[1.0]], [[4.0]], np.zeros((3, 1)), np.zeros((3, 1))).tolist()
    [[2.0]]
    """
    return _step(cells.gru, input, hx, w_ih, w_hh, b_ih, b_hh)[0]


def lstm_cell(
    input: ArrayLike,
    hx: Sequence[ArrayLike] | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
) -> State:
    """One step of `nn.LSTM`: the next (h, c), from weights of (4 H, features) and (4 H, H).

    >>> h, c = lstm_cell([[1.0]], ([[0.0]], [[4.0]]), np.zeros((4, 1)), np.zeros((4, 1)))
    >>> c.tolist()
    [[2.0]]
    """
    return _step(cells.lstm, input, hx, w_ih, w_hh, b_ih, b_hh)
