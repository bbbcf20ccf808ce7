"""Applying ops and their rules to symbols: as a tuned kernel, as their own code, or kept whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_nn import nn  # noqa: F401 (it defines the layers' ops)
from autograd_nn.compiler.trace import CannotFreeze, Layout, dense, freeze, infer, thaw
from autograd_nn.core import Op
from autograd_nn.core.node import Node
from autograd_nn.core.op import BUILTIN_OPS
from autograd_nn.core.primitives import Piece
from autograd_nn.core.totals import spelled_out
from autograd_nn.kernels import direct_convolution, pooling
from autograd_nn.kernels.fusing.symbols import Graph, Symbol, Untraceable, basic_index, product
from autograd_nn.kernels.loops import emit_scatter_add
from autograd_nn.kernels.sizes import FLOATS

_EMITTERS = {
    "conv2d": direct_convolution.convolve,
    "conv2d_input_gradient": direct_convolution.input_gradient,
    "conv2d_weight_gradient": direct_convolution.weight_gradient,
    "max_pool": pooling.emit_max_pool,
    "max_unpool": pooling.emit_max_unpool,
    "sum_pool": pooling.emit_sum_pool,
    "sum_unpool": pooling.emit_sum_unpool,
}


# The ops that mix their elements but, unlike those of np.linalg, cannot fail on their values.
_SAFE_MIXERS = frozenset(
    {"matmul", "linear", "conv2d", "conv2d_input_gradient", "conv2d_weight_gradient", "convolve"}
    | {"softmax", "log_softmax", "logsumexp", "cross_entropy", "channel_variance", "batch_norm"}
    | {"layer_norm", "lstm_cell", "prod", "cumprod", "gradient_norm"}
)


# A user's primitive never is: it may read globals, which could change before the plan runs.
DEFERRABLE = frozenset(
    op for op in BUILTIN_OPS.values() if op.flow != "mixing" or op.name in _SAFE_MIXERS
)


class OpGraph(Graph):
    def apply_op(self, op: Op, inputs: Sequence[Any], settings: dict[str, Any]) -> Symbol:
        return _trace_op(self, op, inputs, settings)


def _trace_op(graph: Graph, op: Op, inputs: Sequence[Any], settings: dict[str, Any]) -> Symbol:
    if op not in DEFERRABLE:
        raise Untraceable(f"it uses {op.name}")
    if op.name in _EMITTERS or op.name in ("linear", "scatter_add"):
        symbols = [graph.lift(value) for value in inputs]
        alike = all(x.dtype == symbols[0].dtype for x in symbols) and symbols[0].dtype in FLOATS
        symbol = _as_kernel(op, symbols, settings) if alike else None
        why = "no kernel suits its dtypes or settings"
    else:
        symbol, why = _attempt(lambda: graph.lift(op.forward(*inputs, **settings)))
    if symbol is not None:
        return symbol
    frozen, indices = _frozen(settings)

    def call(*values: Any) -> list[Any]:
        count = len(inputs)
        return [op.forward(*values[:count], **thaw(frozen, iter(values[count:])))]

    like = _output_of(op, [graph.lift(value) for value in inputs], settings)
    return graph.python(call, [*inputs, *indices], [like], why)[0]


def _attempt(function: Callable[[], Any]) -> tuple[Any, str]:
    """Code that was written for arrays can fail on symbols in any way, and none does harm."""
    try:
        return function(), ""
    except Untraceable as error:
        return None, str(error)
    except Exception:
        return None, "it needs real arrays"


def _frozen(settings: dict[str, Any]) -> tuple[Any, list[Any]]:
    indices: list[Any] = []
    try:
        return freeze(settings, indices, Symbol), indices
    except CannotFreeze:
        raise Untraceable("it has an array as a setting") from None


def _output_of(op: Op, inputs: list[Symbol], settings: dict[str, Any]) -> Layout:
    frozen, indices = _frozen(settings)
    likes = tuple(x.weak or dense(x) for x in inputs)
    inferred = infer(op, likes, frozen, tuple(map(dense, indices)))
    if inferred is None:
        raise Untraceable(f"the shape of {op.name} is not known")
    return inferred[0]


def _as_kernel(op: Op, inputs: list[Symbol], settings: dict[str, Any]) -> Symbol | None:
    first = inputs[0]
    if op.name == "linear":
        return product(first, inputs[1].T, *inputs[2:])
    if op.name == "scatter_add":
        indices = [basic_index(index) for index in settings["indices"]]
        if None in indices:
            return None
        detail = (emit_scatter_add, settings | {"indices": indices})
        return first.graph.add("emit", detail, inputs, settings["shape"], first.dtype)
    if op.name == "max_unpool" and not pooling.unrolls(settings["window"]):
        return None
    shape = _output_of(op, inputs, settings).shape
    return first.graph.add("emit", (_EMITTERS[op.name], settings), inputs, shape, first.dtype)


class TracedNode(Node):
    """A node whose values are symbols."""

    __slots__ = ()

    def shares(self, g: Any, parents: Any, values: Any = None) -> list[Any]:
        if self.op is None:
            return []
        graph = g.graph
        graph.label = f"{self.op.name} backward"
        shares, why = _attempt(lambda: Node.shares(self, g, parents))
        if shares is not None:
            return [_lifted(graph, share) for share in shares]

        op, shape, dtype = self.op, self.shape, self.dtype
        outlines = [parent and Node(parent.shape, parent.dtype) for parent in parents]
        out = self.out if op.reads in ("both", "out") else None
        saved = [out] + [
            Node(x.shape, x.dtype) if op.reads in ("out", "shapes") and np.ndim(x) else x
            for x in self.inputs
        ]
        places = [i for i, value in enumerate(saved) if isinstance(value, Symbol)]
        constants = [None if i in places else value for i, value in enumerate(saved)]
        frozen, indices = _frozen(self.settings)

        def run_rules(g: Any, *arrays: Any) -> list[Any]:
            given = dict(zip(places, arrays, strict=False))
            out, *inputs = (given.get(i, value) for i, value in enumerate(constants))
            settings = thaw(frozen, iter(arrays[len(places) :]))
            node = Node(shape, dtype, op, outlines, inputs, out, settings)
            pairs = zip(node.shares(g, outlines), outlines, strict=True)
            return [spelled_out(share, parent) for share, parent in pairs if parent]

        inputs = [g, *(saved[i] for i in places), *indices]
        results = iter(graph.python(run_rules, inputs, list(filter(None, outlines)), why))
        return [parent and next(results) for parent in parents]


def _lifted(graph: Graph, share: Any) -> Any:
    if type(share) is Piece:
        return Piece(graph.lift(share.values), share.at)
    return None if share is None else graph.lift(share)
