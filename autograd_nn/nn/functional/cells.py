"""One time step of an LSTM, as a single op: composed, it would be a dozen small ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import builtin
from autograd_nn.kernels import fused
from autograd_nn.ops.special import sigmoid_op


def blocks(gates: Any, count: int) -> list[Any]:
    size = gates.shape[-1] // count
    return [gates[..., i * size : (i + 1) * size] for i in range(count)]


def _gates(from_input: Any, from_hidden: Any) -> list[Any]:
    pairs = zip(blocks(from_input, 4), blocks(from_hidden, 4), strict=True)
    return [(np.tanh if k == 2 else sigmoid_op)(a + b) for k, (a, b) in enumerate(pairs)]


@fused
def _next_state(from_input: Any, from_hidden: Any, c: Any) -> Any:
    """h and c, stacked."""
    i, f, g, o = _gates(from_input, from_hidden)
    c = f * c + i * g
    return np.stack([o * np.tanh(c), c])


@fused
def _shares(of_state: Any, out: Any, from_input: Any, from_hidden: Any, c: Any) -> list[Any]:
    i, f, g, o = _gates(from_input, from_hidden)
    of_h, squashed = of_state[0], np.tanh(out[1])
    of_c = of_state[1] + of_h * o * (1 - squashed * squashed)
    parts = [of_c * g * i * (1 - i), of_c * c * f * (1 - f), of_c * i * (1 - g * g)]
    of_gates = np.concatenate([*parts, of_h * squashed * o * (1 - o)], -1)
    return [of_gates, of_gates, of_c * f]


lstm_cell = builtin("lstm_cell", _next_state, _shares, variadic=True)
