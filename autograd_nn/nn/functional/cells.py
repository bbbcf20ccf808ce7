"""One time step of an LSTM, as a single op: composed, it would be a dozen small ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd_nn.core import Op, builtin
from autograd_nn.kernels import FUSED
from autograd_nn.ops.batching import for_every_item
from autograd_nn.ops.elementwise import tanh_slope
from autograd_nn.ops.special import sigmoid_op
from autograd_nn.protocols import Array, Same


def blocks(gates: Same, count: int) -> list[Same]:
    size = gates.shape[-1] // count
    return [gates[..., i * size : (i + 1) * size] for i in range(count)]


def _scores(from_input: Array, from_hidden: Array) -> list[Array]:
    return [a + b for a, b in zip(blocks(from_input, 4), blocks(from_hidden, 4), strict=True)]


def _gates(scores: list[Array]) -> list[Array]:
    return [np.tanh(x) if k == 2 else sigmoid_op(x) for k, x in enumerate(scores)]


def _next_state(from_input: Array, from_hidden: Array, c: Array) -> tuple[Array, Array]:
    i, f, g, o = _gates(_scores(from_input, from_hidden))
    c = f * c + i * g
    return o * np.tanh(c), c


def _shares(
    of_state: Sequence[Array | None],
    out: Sequence[Array],
    from_input: Array,
    from_hidden: Array,
    c: Array,
) -> list[Array]:
    scores = _scores(from_input, from_hidden)
    i, f, g, o = _gates(scores)
    # 1 - gate and 1 - tanh² would lose their digits where a unit saturates.
    not_i, not_f, not_o = (sigmoid_op(-scores[k]) for k in (0, 1, 3))
    of_h, of_c = (0 if part is None else part for part in of_state)
    of_c = of_c + of_h * o * tanh_slope(out[1])
    parts = [of_c * g * i * not_i, of_c * c * f * not_f, of_c * i * tanh_slope(scores[2])]
    of_gates = np.concatenate([*parts, of_h * np.tanh(out[1]) * o * not_o], -1)
    return [of_gates, of_gates, of_c * f]


lstm_cell: Op = builtin(
    "lstm_cell",
    _next_state,
    _shares,
    joint=True,
    outputs=2,
    reach=lambda used, *inputs: [*[np.concatenate([used] * 4, -1)] * 2, used],
    batch=lambda batched, *inputs: lstm_cell(*for_every_item(batched, inputs)),
    kernel=FUSED,
    formula=(
        "The first two inputs add up to the gates i, f, g and o. The new c is f · c + "
        "i · g, and h is o · tanh(c). The outputs are h and c."
    ),
    gradient=(
        "The old c gets the new c's gradient times the forget gate f, so it can last many steps."
    ),
)
