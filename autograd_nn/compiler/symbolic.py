"""Applying ops and their rules to symbols: as a tuned kernel, as their own code, or kept whole."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.compiler.inference import can_wait, dense, infer
from autograd_nn.compiler.pending import Layout
from autograd_nn.core import Op
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.backward import Gradients, sweep
from autograd_nn.core.mode import Route, Seeds
from autograd_nn.core.node import Node, Parents
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.core.totals import unbroadcast
from autograd_nn.core.unused import masked
from autograd_nn.kernels.fusing.symbols import Graph, Symbol, Untraceable
from autograd_nn.ops.accelerator import for_large_arrays
from autograd_nn.protocols import Settings


class OpGraph(Graph):
    def __init__(self, needs_masks: bool) -> None:
        super().__init__()
        self.needs_masks = needs_masks

    def apply_op(self, op: Op, inputs: Sequence[Any], settings: Settings) -> Any:
        """A symbol, or a tuple of them."""
        if op is masked and not self.needs_masks:
            x = self.lift(inputs[1])
            return np.broadcast_to(x, np.broadcast_shapes(x.shape, np.shape(inputs[0])))
        if not (can_wait(op) or (op.is_builtin and op.can_fail and op.kernel)):
            raise Untraceable(f"it uses {op.name}")
        native = partial(super().apply_op, for_large_arrays(op), inputs, settings)
        out, why = _attempt(lambda: tree.map_leaves(self.lift, native()))
        if out is None:
            likes = self._layouts(op, inputs, settings)
            outs = self._by_numpy(
                lambda *call: tree.leaves(op.bind(*call)), (inputs, settings), likes, why
            )
            out = tuple(outs) if outs[1:] else outs[0]
        return out

    def sweep(self, route: Route, seeds: Seeds, wanted: set[Node]) -> Gradients:
        return sweep(route, seeds, wanted, self._shares)

    def _shares(self, node: Node, g: Any, parents: Parents) -> list[Any]:
        if (op := node.op) is None:
            return []
        self.label = f"{op.name} backward"
        shares, why = _attempt(lambda: node.shares(g, parents))
        if shares is not None:
            return list(map(self._lifted, shares))

        shape, dtype = node.shape, node.dtype
        likes: list[Any] = [parent and ShapeDtype(parent.shape, parent.dtype) for parent in parents]
        out = node.out if op.reads in ("both", "out") else None
        inputs = [
            ShapeDtype(x.shape, x.dtype) if op.reads in ("out", "shapes") and np.ndim(x) else x
            for x in node.inputs
        ]

        def run_rules(g: Any, out: Any, inputs: list[Any], settings: Settings) -> list[Any]:
            shares = Node(shape, dtype, op, likes, inputs, out, settings).shares(g, likes)
            return [unbroadcast(x, like) for x, like in zip(shares, likes, strict=True) if like]

        arguments = (g, out, inputs, node.settings)
        results = iter(self._by_numpy(run_rules, arguments, list(filter(None, likes)), why))
        return [parent and next(results) for parent in parents]

    def _by_numpy(
        self, function: Callable[..., list], arguments: tuple, likes: Sequence[Any], why: str
    ) -> list[Symbol]:
        """Symbols for what `function` gives when the plan runs, with arrays for the symbols."""
        found = tree.leaves(arguments)
        symbols = {i: x for i, x in enumerate(found) if isinstance(x, Symbol)}
        # The plan must not keep the symbols alive.
        places, constants = list(symbols), [0 if i in symbols else x for i, x in enumerate(found)]
        template = tree.rebuild(arguments, constants)

        def call(*arrays: np.ndarray) -> list:
            given = dict(zip(places, arrays, strict=True))
            return function(*tree.rebuild(template, map(given.get, itertools.count(), constants)))

        return self.python(call, list(symbols.values()), likes, why)

    def _layouts(self, op: Op, inputs: Sequence[Any], settings: Settings) -> list[Layout]:
        likes = [x.weak or dense(ShapeDtype(x.shape, x.dtype)) for x in map(self.lift, inputs)]
        if (outputs := infer(op, likes, settings, Symbol)) is None:
            raise Untraceable(f"the shape of {op.name} is not known")
        return [layout for layout, _ in outputs]

    def _lifted(self, share: Any) -> Symbol | SparseGradient | None:
        if type(share) is SparseGradient:
            return SparseGradient(self.lift(share.values), share.at)
        return None if share is None else self.lift(share)


def _attempt(function: Callable[[], Any]) -> tuple[Any, str]:
    """Code that was written for arrays can fail on symbols in any way, and none does harm."""
    try:
        return function(), ""
    except Untraceable as error:
        return None, str(error)
    except Exception:
        return None, "it needs real arrays"
