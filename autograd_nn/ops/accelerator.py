"""The one place that chooses between an op's NumPy code and a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from autograd_nn.core import Form, Op, primitives
from autograd_nn.core.op import accelerator
from autograd_nn.kernels import FUSED, bulk
from autograd_nn.kernels.fusing.functions import run_fused
from autograd_nn.kernels.sizes import HUGE_ARRAY, LARGE_ARRAY, goes_native
from autograd_nn.protocols import Settings

# The core's own ops name no kernel.
_FORWARD: dict[Callable[..., Any], Callable[..., Any]] = {
    primitives.sum_.forward: bulk.with_long_sums(primitives.sum_.forward),
    primitives.scatter_add.forward: bulk.with_fast_scatter(primitives.scatter_add.forward),
    primitives.setitem.forward: bulk.with_fast_copy(primitives.setitem.forward),
    primitives.reshape.forward: bulk.reshape,
}


@accelerator
def compute(op: Op, function: Callable[..., Any], values: Sequence[Any], settings: Settings) -> Any:
    is_forward = function is op.forward
    function = _FORWARD.get(function, function)
    if op.kernel is FUSED or (op.form is Form.POINTWISE and op.is_builtin):
        size = max([value.size for value in values if type(value) is np.ndarray])
        # A ufunc or an operator is one pass, which takes no plan to tell.
        if goes_native(size, LARGE_ARRAY if type(function) is FunctionType else HUGE_ARRAY):
            return run_fused(function, values, settings, size)
    elif op is primitives.sum_ and is_forward and goes_native(values[0].size, HUGE_ARRAY):
        return run_fused(function, values, settings, values[0].size)
    return function(*values, **settings)


def on_symbols(op: Op) -> Callable[..., Any] | None:
    """The op's tuned kernel, as `kernel(shape of the result, *symbols, **settings)`."""
    from autograd_nn.kernels import direct_convolution, pooling
    from autograd_nn.kernels.fusing.symbols import basic_index, product
    from autograd_nn.kernels.loops import emit_scatter_add

    emitters = {
        "conv2d": direct_convolution.convolve,
        "conv2d_input_gradient": direct_convolution.input_gradient,
        "conv2d_weight_gradient": direct_convolution.weight_gradient,
        "max_pool": pooling.emit_max_pool,
        "max_unpool": pooling.emit_max_unpool,
        "sum_pool": pooling.emit_sum_pool,
        "sum_unpool": pooling.emit_sum_unpool,
        "scatter_add": emit_scatter_add,
    }
    if op.name == "linear":
        return lambda shape, x, weight, *bias: product(x, weight.T, *bias)

    def kernel(output_shape: Any, /, *inputs: Any, **settings: Any) -> Any:
        if op.name == "scatter_add":
            settings["indices"] = [basic_index(index) for index in settings["indices"]]
            if None in settings["indices"]:
                return None
        if op.name == "max_unpool" and not pooling.unrolls(settings["window"]):
            return None
        first = inputs[0]
        return first.graph.add(
            "emit", (emitters[op.name], settings), inputs, output_shape, first.dtype
        )

    return kernel if op.name in emitters else None
