"""Recurrent layers. They share one loop over layers and directions, and differ in their cell."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Op, ShapeError, Tensor, apply
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import as_input, choice, probability, whole_number
from autograd_nn.nn.functional import cells
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import Parameter, uniform_parameter
from autograd_nn.protocols import ArrayLike

State = tuple[Tensor, ...]  # h, and for an LSTM also c


class _Recurrent(Module):
    _gates: ClassVar[int]  # blocks of `hidden_size` rows in each weight
    _state_names: ClassVar[tuple[str, ...]] = ("h_0",)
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
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            inputs = hidden_size * len(suffixes) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, hidden_size)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            for suffix in suffixes:
                for name, shape in shapes.items():
                    order = range(len(shape))[::-1]  # as `Linear` lays out its weight
                    setattr(
                        self, name + suffix, uniform_parameter(shape, hidden_size, dtype, order)
                    )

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
        initial = self._initial_state(hx, x)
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
        weight_ih, weight_hh = (getattr(self, f"weight_{part}{suffix}") for part in ("ih", "hh"))
        bias_ih, bias_hh = (getattr(self, f"bias_{part}{suffix}", None) for part in ("ih", "hh"))
        if x.ndim == 2:
            output, state = self._run(x[:, None], tuple(part[None] for part in state), suffix)
            return output[:, 0], tuple(part[0] for part in state)
        is_reversed = suffix.endswith("_reverse")
        # The input's part needs no state, so one product serves all time steps.
        from_input = F.linear(x[::-1] if is_reversed else x, weight_ih, bias_ih)
        rows, dtype = from_input.shape[-1], from_input.dtype
        bias = np.zeros(rows, dtype) if bias_hh is None else as_input(bias_hh, dtype)
        *parts, _ = apply(self._recurrence(), from_input, as_input(weight_hh, dtype), bias, *state)
        return parts[0][::-1] if is_reversed else parts[0], tuple(part[-1] for part in parts)

    def _initial_state(self, hx: ArrayLike | None, x: Tensor) -> State:
        names = self._state_names
        shape = (self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], self.hidden_size)
        if hx is None:
            return (Tensor(np.zeros(shape, x.dtype)),) * len(names)
        parts = hx if len(names) > 1 else [hx]
        if not isinstance(parts, tuple | list) or len(parts) != len(names):
            raise TypeError(f"{self!r} needs its state as a pair ({', '.join(names)}).")
        state = tuple(as_input(part, x.dtype) for part in parts)
        for name, part in zip(names, state, strict=True):
            if part.shape != shape:
                raise ShapeError(
                    f"{self!r} got {name} of shape {part.shape}; for this input it needs {shape}."
                )
        return state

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

    _gates = 1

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

    _gates = 4
    _state_names = ("h_0", "c_0")

    def _recurrence(self) -> Op:
        return cells.lstm


class GRU(_Recurrent):
    """n = tanh(n_x + σ(r) * n_h);  h = (1 - σ(z)) * n + σ(z) * h. The weights' rows are r, z, n."""

    _gates = 3

    def _recurrence(self) -> Op:
        return cells.gru
