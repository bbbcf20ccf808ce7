"""Random draws. The runtime makes them anew in each run, from a stream of its own."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import apply
from autograd_nn.export.forms.table import expand, form
from autograd_nn.export.nodes import Builder
from autograd_nn.ops import distributions, sampling
from autograd_nn.protocols import Array, Shape


def _draw(kind: str, g: Builder, shape: Shape, dtype: np.dtype) -> str:
    wide = np.promote_types(dtype, np.float32)
    return g(kind, g("ConstantOfShape", shape), dtype=wide)


@form(sampling.uniform)
def _uniform(g: Builder, shape: Shape, dtype: np.dtype) -> str:
    drawn = g("Cast", _draw("RandomUniformLike", g, shape, dtype), to=dtype)
    return g("Min", drawn, np.nextafter(g.number(1), g.number(0)))  # Rounding can give 1.


form(sampling.standard_normal)(
    lambda g, shape, dtype: g("Cast", _draw("RandomNormalLike", g, shape, dtype), to=dtype)
)


def _uniforms(shape: Shape) -> Array:
    return apply(sampling.uniform, shape=shape, dtype=np.dtype(np.float64))


def _integers(shape: Shape, low: int, high: int, dtype: DTypeLike) -> Array:
    return ((_uniforms(shape) * float(high - low)).astype(np.int64) + low).astype(dtype)


def _categorical(weights: Array, uniforms: Array, axis: int) -> Array:
    totals = np.cumsum(weights.astype(np.float64), axis)
    return ((totals / totals[..., -1:])[..., None, :] <= uniforms[..., None]).sum(-1)


@np.errstate(divide="ignore")
def _race(weights: Array, uniforms: Array, axis: int, count: int) -> Array:
    times = np.log(-np.log(uniforms)) - np.log(weights.astype(np.float64))
    return np.argsort(times, axis)[..., :count]


expand(
    {
        sampling.bernoulli: lambda shape, p: _uniforms(shape) >= p,
        sampling.integers: _integers,
        sampling.permutation: lambda shape: np.argsort(_uniforms(shape)),
        distributions._within: lambda x, **check: x.copy(),
        distributions._categorical: _categorical,
        distributions._race: _race,
    }
)
