"""The table from NumPy's functions to ours, and what happens when NumPy meets a Tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from autograd_nn.core.errors import GraphCutError, ShapeError

Function = TypeVar("Function", bound=Callable[..., Any])

# Keys are functions, ufuncs, and pairs such as (np.add, "reduce").
NUMPY: dict[Any, Callable[..., Any]] = {}


def implements(*keys: Any) -> Callable[[Function], Function]:
    """Register a function, or an op, as what these NumPy functions do with Tensors."""

    def register(function: Function) -> Function:
        NUMPY.update(dict.fromkeys(keys, function))
        return function

    return register


# Every operator asks, so the answers are kept.
_cached: Callable[[Function], Function] = lru_cache(maxsize=256)  # type: ignore[assignment]


@_cached
def has_own_rules(kind: type, protocol: str = "__array_ufunc__") -> bool:
    """Whether an operand of this type overrides NumPy, and so gets its turn (NEP 13 and 18).

    Types whose arithmetic is not an array's are refused: taken as arrays, they would make a
    function give one result on Tensors and another on numbers.
    """
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    if issubclass(kind, np.matrix):
        raise TypeError(
            "An np.matrix takes * for a matrix product and keeps two axes, which a Tensor does "
            "not. Convert it with np.asarray(matrix), the equal of pandas' .to_numpy(), and use @."
        )
    if packages & {"pandas", "xarray"}:
        raise TypeError(
            f"A {kind.__name__} lines values up by their labels and has statistics of its own, "
            "while a Tensor goes by position. Convert it with .to_numpy(), once it is aligned."
        )
    usual = getattr(np.ndarray, protocol)
    return "autograd_nn" not in packages and getattr(kind, protocol, usual) is not usual


def operate(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """An operator, one of whose operands has rules of its own."""
    if any(getattr(type(x), "__array_ufunc__", True) is None for x in (left, right)):
        return NotImplemented
    return ufunc(left, right)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for argument in (*args, *kwargs.values()):
        for item in argument if type(argument) in (list, tuple) else (argument,):
            has_own_rules(type(item))  # for its refusals
    if function in (np.shape, np.ndim, np.size, np.shares_memory, np.may_share_memory):
        # The copies that other functions get would make these slow or wrong.
        args = tuple(np.asarray(x._array) if hasattr(x, "_would_be_cut") else x for x in args)
    if function in NUMPY:
        out = kwargs.pop("out", None)
        result = NUMPY[function](*args, **kwargs)
        return result if out is None else _write(result, out, function.__name__)
    name = f"{function.__module__}.{function.__name__}".replace("numpy", "np")
    return _call_on_arrays(function, name, args, kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict) -> Any:
    direct = method == "__call__"
    name = ufunc.__name__ if direct else f"{ufunc.__name__}.{method}"
    function = NUMPY.get(ufunc if direct else (ufunc, method))
    if function is None and direct:
        # SciPy's ufuncs are listed by name, so that SciPy need not be imported for the table.
        function = NUMPY.get(("scipy.special", name))
    if function is None:
        if method == "at" and not isinstance(inputs[0], np.ndarray):
            # It would write to a copy, and the edit would be lost.
            raise TypeError(f"{name} cannot edit a Tensor. Use item assignment.")
        return _call_on_arrays(getattr(ufunc, method), name, inputs, kwargs)
    outs = kwargs.pop("out", None)
    if direct and kwargs and ufunc.signature is None:
        raise TypeError(f"{name} on a Tensor does not support the keyword {next(iter(kwargs))!r}.")
    result = function(*inputs, **kwargs)
    if outs is None:
        return result
    if len(outs) > 1:
        raise TypeError(f"{name} on a Tensor does not support the keyword 'out'.")
    return _write(result, outs[0], name)


def _write(result: Any, out: Any, name: str) -> Any:
    if isinstance(out, np.ndarray) and getattr(result, "_would_be_cut", False):
        raise GraphCutError(
            f"{name} would write a tensor that requires grad into a NumPy array, as in "
            "`array += tensor`, and lose its gradient. Write `array = array + tensor`, or start "
            "from a Tensor such as np.zeros_like(tensor)."
        )
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"{name} gives {result.dtype}, which cannot be stored as {out.dtype}.")
    if result.shape != out.shape:
        raise ShapeError(f"{name} gives shape {result.shape}, but `out` has {out.shape}.")
    out[...] = result
    return out


def _call_on_arrays(function: Any, name: str, args: tuple[Any, ...], kwargs: dict) -> Any:
    """Leave a function that we lack to NumPy, provided that no gradient is at stake."""

    def unwrap(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(unwrap, value))
        if not hasattr(value, "_would_be_cut"):
            return value
        if value._would_be_cut:
            advice = (
                "Complex numbers and FFTs are not supported."
                if name.startswith("np.fft")
                else "Write it with supported functions, or define it with ag.primitive."
            )
            raise GraphCutError(
                f"{name} is not differentiable here, and got a tensor that requires grad. "
                f"{advice} If no gradient is needed, pass tensor.detach()."
            )
        return value.numpy()

    return function(*unwrap(args), **{key: unwrap(value) for key, value in kwargs.items()})
