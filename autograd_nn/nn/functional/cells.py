"""A recurrent layer as one op for the whole sequence, and the cells that it can run.

The op takes x @ weight_ih.T + bias_ih for all steps, (L, N, gates * H), then weight_hh, bias_hh and
the parts of the first state, each (N, H). It gives each part of the state at every step, and last
h @ weight_hh.T + bias_hh at every step. That spares its rule a product, and is an output and not a
residual so that the rule can be differentiated.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core import Op, builtin
from autograd_nn.core.arrays import all_values
from autograd_nn.core.primitives import sum_
from autograd_nn.kernels import Kernel
from autograd_nn.kernels.fusing.repeats import scan
from autograd_nn.kernels.fusing.symbols import Symbol
from autograd_nn.kernels.products import gated, rectify
from autograd_nn.kernels.sizes import LARGE_ARRAY
from autograd_nn.ops.batching import Flags, for_every_item
from autograd_nn.ops.elementwise import tanh_slope
from autograd_nn.ops.products import matmul
from autograd_nn.ops.special import sigmoid_op as sigmoid
from autograd_nn.protocols import Array

Arrays = Sequence[Array]
Gradients = Sequence[Array | None]


class Cell(NamedTuple):
    """One step in time. `x` and `h` are the input's and the state's terms, one for each gate.

    Attributes:
        advance: `advance(x, h, old)` gives the new state.
        shares: `shares(of_new, new, x, h, old)` gives the gradients of the terms: of `x`, and of
            `h` unless they are the same. Last come those of the old state, other than through `h`.
    """

    advance: Callable[..., Arrays]
    shares: Callable[..., tuple[Sequence[Arrays], list]]


# In the rules, 1 - σ(a) is σ(-a) and 1 - tanh² is tanh_slope: they keep their digits where a unit
# saturates.


def _lstm(x: Arrays, h: Arrays, old: Arrays) -> Arrays:
    i, f, g, o = map(operator.add, x, h)
    c = sigmoid(f) * old[1] + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def _lstm_shares(of_new: Arrays, new: Arrays, x: Arrays, h: Arrays, old: Arrays) -> Any:
    i, f, g, o = map(operator.add, x, h)
    of_output = of_new[0] * sigmoid(o)
    of_c = of_new[1] + of_output * tanh_slope(new[1])
    of_written, of_kept = of_c * sigmoid(i), of_c * sigmoid(f)
    of_gates = [
        of_written * np.tanh(g) * sigmoid(-i),
        of_kept * old[1] * sigmoid(-f),
        of_written * tanh_slope(g),
        of_output * np.tanh(new[1]) * sigmoid(-o),
    ]
    return [of_gates], [0, of_kept]


def _gru(x: Arrays, h: Arrays, old: Arrays) -> Arrays:
    n = np.tanh(x[2] + sigmoid(x[0] + h[0]) * h[2])
    return [n + sigmoid(x[1] + h[1]) * (old[0] - n)]


def _gru_shares(of_new: Arrays, new: Arrays, x: Arrays, h: Arrays, old: Arrays) -> Any:
    r, z = x[0] + h[0], x[1] + h[1]
    reset, kept = sigmoid(r), sigmoid(z)
    n, of_written = x[2] + reset * h[2], of_new[0] * sigmoid(-z)
    of_n = of_written * tanh_slope(n)
    of_r, of_z = of_n * reset * h[2] * sigmoid(-r), of_written * kept * (old[0] - np.tanh(n))
    return [[of_r, of_z, of_n], [of_r, of_z, of_n * reset]], [of_new[0] * kept]


def _by_gate(terms: Array, like: Array) -> Arrays:
    size = like.shape[-1]
    return [terms[..., at : at + size] for at in range(0, terms.shape[-1], size)]


def _rows(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


def _step(old: Arrays, items: Arrays, shared: Arrays, cell: Cell) -> tuple[Arrays, Arrays]:
    (from_input,), (transposed, bias) = items, shared
    from_hidden = matmul(old[0], transposed) + bias
    new = cell.advance(_by_gate(from_input, old[0]), _by_gate(from_hidden, old[0]), old)
    return new, [*new, from_hidden]


def _forward(cell: Cell, from_input: Array, weight: Array, bias: Array, *first: Array) -> tuple:
    return tuple(scan(_step, first, (from_input,), (weight.mT, bias), cell=cell)[1])


def _step_back(later: Arrays, items: tuple, shared: Arrays, cell: Cell) -> tuple[Arrays, Arrays]:
    from_input, (*given, of_terms), (*new, from_hidden), old = items
    of_new = [a if b is None else a + b for a, b in zip(later, given, strict=True)]
    terms = _by_gate(from_input, old[0]), _by_gate(from_hidden, old[0])
    of_gates, (of_h, *of_rest) = cell.shares(of_new, new, *terms, old)
    shares = [np.concatenate(parts, -1) for parts in of_gates]
    if of_terms is not None:
        shares = [shares[0], shares[-1] + of_terms]
    return [matmul(shares[-1], *shared) + of_h, *of_rest], shares


def _backward(
    cell: Cell, g: Gradients, out: Arrays, from_input: Array, weight: Array, *first: Array
) -> list[Array]:
    old = tuple([np.concatenate([a[None], b])[:-1] for a, b in zip(first, out, strict=False)])
    zeros = [np.zeros(part.shape, part.dtype) for part in first]
    sequences = (from_input, g, out, old)
    of_first, shares = scan(_step_back, zeros, sequences, (weight,), reverse=True, cell=cell)
    # The steps share the weight, so its gradient is one product over them all.
    of_hidden = _rows(shares[-1])
    of_weight = matmul(_rows(old[0]).T, of_hidden).T
    return [shares[0], of_weight, sum_(of_hidden, axis=(0,), keepdims=False), *of_first]


def _up_to_last(marked: Array) -> Any:
    """For each row, the steps up to the last that has a marked element, as (L, N, 1)."""
    return np.cumsum(marked.any(-1, keepdims=True)[::-1], 0)[::-1] > 0


def _earlier_in_its_row(used: Array, from_input: Array, *others: Array) -> list[Array]:
    steps = _up_to_last(used)
    return [steps, used.any(), used.any(), *[steps[0]] * len(others[2:])]


def _without_idle_steps(g: Gradients, out: Arrays) -> Arrays:
    """An inf or NaN in a step that no gradient comes back from would spoil the steps before it.

    The engine clears such places only in the inputs. A plan need not: it stops at a NaN.
    """
    if type(out[0]) is Symbol or all(np.isfinite(all_values(x)).all() for x in out):
        return out
    steps = functools.reduce(operator.or_, [_up_to_last(x != 0) for x in g if x is not None])
    return tuple([np.where(steps | np.isfinite(x), x, 0) for x in out])


def _of_batch(op: Op, batched: Flags, *inputs: Array) -> tuple:
    from_input, weight, bias, *first = for_every_item(batched, inputs)
    items, length, rows, width = from_input.shape
    from_input = from_input.swapaxes(0, 1)
    if batched[1] or batched[2]:
        # The loop over time takes stacks as it takes matrices, and is recorded step by step.
        out = op.forward(from_input, weight, bias[:, None], *first)
    else:
        merged = from_input.reshape(length, items * rows, width)
        out = op(merged, *inputs[1:3], *map(_rows, first))
    return tuple([x.reshape(length, items, rows, x.shape[-1]).swapaxes(0, 1) for x in out])


def _work(from_input: np.ndarray) -> int:
    """However small a step is, Python takes as long over it as over a few hundred elements."""
    return from_input.size + 256 * len(from_input)


def _recurrence(name: str, cell: Cell, states: tuple[str, ...], formula: str, gradient: str) -> Op:
    forward, backward = partial(_forward, cell), partial(_backward, cell)
    kernel = Kernel(backward, LARGE_ARRAY, lambda g, out, from_input, *others: _work(from_input))
    through_time = Op(f"{name} backward", backward, kernel=kernel)

    def shares(g: Gradients, out: Arrays, x: Array, weight: Array, _: Array, *first: Array) -> Any:
        values: tuple = (g, _without_idle_steps(g, out), x, weight, *first)
        return through_time.compute(backward, values, {})

    op: Op = builtin(
        name,
        forward,
        shares,
        joint=True,
        outputs=len(states) + 1,
        reach=_earlier_in_its_row,
        batch=lambda batched, *inputs: _of_batch(op, batched, *inputs),
        kernel=Kernel(forward, LARGE_ARRAY, lambda from_input, *others: _work(from_input)),
        input_names=("", "", "", *states),
        formula=f"At each step, the input and h @ weight.T + bias give the terms of {formula}",
        gradient=f"It goes back through the steps. {gradient}",
    )
    return op


_SHRINKS = "Each multiplies it by the weight and a slope, so it can vanish or explode."
lstm = _recurrence(
    "lstm",
    Cell(_lstm, _lstm_shares),
    ("h_0", "c_0"),
    "the gates i, f, g and o. The new c is f · c + i · g, and h is o · tanh(c).",
    "The old c gets the new c's gradient times the forget gate f, so it can last many steps.",
)
gru = _recurrence(
    "gru",
    Cell(_gru, _gru_shares),
    ("h_0",),
    "the gates r and z, and of n = tanh(n_x + r · n_h). The new h is (1 − z) · n + z · h.",
    "The old h gets the new h's gradient times the gate z, so it can last many steps.",
)
rnn_tanh = _recurrence(
    "rnn_tanh",
    Cell(
        lambda x, h, old: [np.tanh(x[0] + h[0])],
        lambda of_new, new, x, h, old: ([[of_new[0] * tanh_slope(x[0] + h[0])]], [0]),
    ),
    ("h_0",),
    "a sum, whose tanh is the new h.",
    _SHRINKS,
)
rnn_relu = _recurrence(
    "rnn_relu",
    Cell(
        lambda x, h, old: [rectify(x[0] + h[0])],
        lambda of_new, new, x, h, old: ([[gated(of_new[0], new[0])]], [0]),
    ),
    ("h_0",),
    "a sum, whose ReLU is the new h.",
    _SHRINKS,
)
