"""Recurrent layers, which share one loop over layers and directions, and their single steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Op, ShapeError, Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import as_input, choice, probability, whole_number
from autograd_nn.nn.functional import cells
from autograd_nn.nn.functional.recurrent import GATES, State, first_state, states
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import Parameter, uniform_parameter
from autograd_nn.protocols import ArrayLike

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _new_weights(
    op: Op, inputs: int, size: int, bias: bool, dtype: DTypeLike | None
) -> dict[str, Parameter]:
    """Those of one cell. They lie in memory as `Linear` lays out its weight."""
    rows = GATES[op] * size
    shapes = [(rows, inputs), (rows, size), (rows,), (rows,)][: 4 if bias else 2]
    return {
        name: uniform_parameter(shape, size, dtype, range(len(shape))[::-1])
        for name, shape in zip(_WEIGHTS, shapes, strict=False)
    }


class _Recurrent(Module):
    weight_ih_l0: Parameter

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size = whole_number("input_size", input_size)
        self.hidden_size = whole_number("hidden_size", hidden_size)
        self.num_layers = whole_number("num_layers", num_layers)
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = probability("dropout", dropout)
        self.bidirectional = bidirectional
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            inputs = hidden_size * len(suffixes) if layer else input_size
            for suffix in suffixes:
                weights = _new_weights(self._recurrence(), inputs, hidden_size, bias, dtype)
                for name, weight in weights.items():
                    setattr(self, name + suffix, weight)

    def _recurrence(self) -> Op:
        raise NotImplementedError

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> tuple[Tensor, Any]:
        """The last layer's output at each time step, and the final state of every layer.

        `input` is (L, N, input_size), (N, L, input_size) with `batch_first`, or (L, input_size).
        The output has directions * hidden_size in place of input_size. The state `hx` is
        (num_layers * directions, N, hidden_size), a pair of them for an LSTM, and zeros if None.
        """
        x: Any = as_input(input, self.weight_ih_l0.dtype)
        swapped = self.batch_first and x.ndim == 3
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[swapped]:
            raise ShapeError(
                f"{self!r} got input of shape {x.shape}; it needs "
                f"({'N, L' if self.batch_first else 'L, N'}, {self.input_size}) with L above 0."
            )
        x = x.swapaxes(0, 1) if swapped else x
        shape = (self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], self.hidden_size)
        initial = first_state(self, self._recurrence(), hx, shape, x.dtype)
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                x = F.dropout(x, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                output, final = self._run(x, tuple(part[len(finals)] for part in initial), suffix)
                outputs.append(output)
                finals.append(final)
            x = np.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        state = tuple(np.stack(parts) for parts in zip(*finals, strict=True))
        return x.swapaxes(0, 1) if swapped else x, state if len(state) > 1 else state[0]

    def _run(self, x: Tensor, state: State, suffix: str) -> tuple[Any, State]:
        """One layer in one direction."""
        weights = [getattr(self, name + suffix, None) for name in _WEIGHTS]
        is_reversed = suffix.endswith("_reverse")
        parts = states(self._recurrence(), x[::-1] if is_reversed else x, state, weights)
        return parts[0][::-1] if is_reversed else parts[0], tuple(part[-1] for part in parts)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        settings = [
            f"{name}={getattr(self, name)}"
            for name, default in (defaults | {"bidirectional": False}).items()
            if getattr(self, name) != default
        ]
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *settings])


class RNN(_Recurrent):
    """h = tanh(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh), or with "relu".

    After `nonlinearity` come bias, batch_first, dropout and bidirectional, as for `LSTM`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.nonlinearity = choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)

    def _recurrence(self) -> Op:
        return cells.rnn_tanh if self.nonlinearity == "tanh" else cells.rnn_relu


class LSTM(_Recurrent):
    """c = σ(f) * c + σ(i) * tanh(g);  h = σ(o) * tanh(c). The weights' rows are i, f, g, o.

    >>> output, (h, c) = LSTM(3, 8, batch_first=True)(np.zeros((2, 5, 3)))
    >>> output.shape, h.shape
    ((2, 5, 8), (1, 2, 8))
    """

    def _recurrence(self) -> Op:
        return cells.lstm


class GRU(_Recurrent):
    """n = tanh(n_x + σ(r) * n_h);  h = (1 - σ(z)) * n + σ(z) * h. The weights' rows are r, z, n."""

    def _recurrence(self) -> Op:
        return cells.gru


class _Cell(Module):
    _op: ClassVar[Op]
    weight_ih: Parameter

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size = whole_number("input_size", input_size)
        self.hidden_size = whole_number("hidden_size", hidden_size)
        self.bias = bias
        weights = _new_weights(self._op, input_size, hidden_size, bias, dtype)
        for name in _WEIGHTS:
            self.register_parameter(name, weights.get(name))

    def _weights(self) -> list[Parameter]:
        return [getattr(self, name) for name in _WEIGHTS]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ", bias=False" * (not self.bias)


class RNNCell(_Cell):
    """One step of `RNN`: the next h, from (N, input_size) and h, (N, hidden_size) or None.

    >>> RNNCell(3, 8)(np.zeros((2, 3))).shape
    (2, 8)
    """

    _op = cells.rnn_tanh

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, bias, dtype=dtype)

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> Tensor:
        step = F.rnn_tanh_cell if self.nonlinearity == "tanh" else F.rnn_relu_cell
        return step(input, hx, *self._weights())


class LSTMCell(_Cell):
    """One step of `LSTM`: the next (h, c), from (N, input_size) and the last (h, c) or None.

    >>> cell, state = LSTMCell(3, 8), None
    >>> for x in np.zeros((5, 2, 3)):
    ...     state = cell(x, state)
    >>> state[0].shape
    (2, 8)
    """

    _op = cells.lstm

    def forward(self, input: ArrayLike, hx: Sequence[ArrayLike] | None = None) -> State:
        return F.lstm_cell(input, hx, *self._weights())


class GRUCell(_Cell):
    """One step of `GRU`: the next h, from (N, input_size) and h, (N, hidden_size) or None.

    >>> GRUCell(3, 8)(np.zeros((2, 3))).shape
    (2, 8)
    """

    _op = cells.gru

    def forward(self, input: ArrayLike, hx: ArrayLike | None = None) -> Tensor:
        return F.gru_cell(input, hx, *self._weights())
