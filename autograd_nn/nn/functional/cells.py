"""One time step of an LSTM, as a single op: composed, it would be a dozen small ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import builtin
from autograd_nn.kernels import FUSED
from autograd_nn.ops.elementwise import tanh_slope
from autograd_nn.ops.special import sigmoid_op


def blocks(gates: Any, count: int) -> list[Any]:
    size = gates.shape[-1] // count
    return [gates[..., i * size : (i + 1) * size] for i in range(count)]


def _scores(from_input: Any, from_hidden: Any) -> list[Any]:
    return [a + b for a, b in zip(blocks(from_input, 4), blocks(from_hidden, 4), strict=True)]


def _gates(scores: list[Any]) -> list[Any]:
    return [(np.tanh if k == 2 else sigmoid_op)(score) for k, score in enumerate(scores)]


def _next_state(from_input: Any, from_hidden: Any, c: Any) -> Any:
    """h and c, stacked."""
    i, f, g, o = _gates(_scores(from_input, from_hidden))
    c = f * c + i * g
    return np.stack([o * np.tanh(c), c])


def _shares(of_state: Any, out: Any, from_input: Any, from_hidden: Any, c: Any) -> list[Any]:
    scores = _scores(from_input, from_hidden)
    i, f, g, o = _gates(scores)
    # 1 - gate and 1 - tanh² would lose their digits where a unit saturates.
    not_i, not_f, not_o = (sigmoid_op(-scores[k]) for k in (0, 1, 3))
    of_h = of_state[0]
    of_c = of_state[1] + of_h * o * tanh_slope(out[1])
    parts = [of_c * g * i * not_i, of_c * c * f * not_f, of_c * i * tanh_slope(scores[2])]
    of_gates = np.concatenate([*parts, of_h * np.tanh(out[1]) * o * not_o], -1)
    return [of_gates, of_gates, of_c * f]


lstm_cell = builtin(
    "lstm_cell",
    _next_state,
    _shares,
    joint=True,
    kernel=FUSED,
    formula=(
        "The first two inputs add up to the gates i, f, g and o. The new c is f · c + "
        "i · g, and h is o · tanh(c). The result holds h at [0] and c at [1]."
    ),
    gradient=(
        "The old c gets the new c's gradient times the forget gate f, so it can last many steps."
    ),
)
