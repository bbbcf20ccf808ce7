"""The compiled function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from autograd_nn.compiler.deferring import Deferring
from autograd_nn.compiler.explanation import describe
from autograd_nn.compiler.prefixes import Prefixes
from autograd_nn.core.mode import MODE, new_mode
from autograd_nn.kernels.sizes import goes_native
from autograd_nn.transforms.wrapping import wrapped

# A call that cannot use a plan costs about twice a plain one. Each spends a unit of patience, and
# with none left the function runs plain until it has earned some back.
_PATIENCE = 4.0
_EARNED_BY_PLAIN_CALL = 1 / 16
_EARNED_BY_PLANNED_CALL = 1 / 2


def compile(function: Callable[..., Any], at_once: bool = False) -> Any:
    """A faster `function` with the same results, up to rounding.

    Its Python runs on every call, so branches, counters and learning rates stay live. Its ops
    wait until the function returns, an optimizer steps or a value is needed, and then run as one
    fused plan. A sequence of ops gets its plan the second time that it is seen, or with `at_once`
    the first, which makes every call round alike. `.explain()` describes the latest call.

    A Module gives a Module that shares all its attributes, and so its parameters, keys and mode.

    >>> import numpy as np, autograd_nn as ag
    >>> @ag.compile
    ... def swish(x):
    ...     return x / (1 + np.exp(-x))
    >>> swish(ag.Tensor([0.0, 50.0]))
    Tensor([ 0., 50.])
    """
    return wrapped(function, partial(_compiled, at_once), (compile, (function, at_once)))


def _compiled(at_once: bool, function: Callable[..., object]) -> Callable[..., object]:
    prefixes = Prefixes(at_once)
    patience = _PATIENCE
    latest: list | None = None

    def compiled(*args: object, **kwargs: object) -> object:
        nonlocal patience, latest
        recording, interceptors, scope, outer_backend = outer = MODE.get()
        is_watched = interceptors and any(x.reads_values for x in interceptors)
        if outer_backend or is_watched or not goes_native():
            return function(*args, **kwargs)
        if patience < 1 and not at_once:
            patience += _EARNED_BY_PLAIN_CALL
            return function(*args, **kwargs)
        backend = Deferring(prefixes)
        try:
            MODE.set(new_mode((recording, interceptors, scope, backend)))
            return function(*args, **kwargs)
        except KeyboardInterrupt:
            backend.is_open = False  # Nobody wants to wait for the pending ops. They run if needed.
            raise
        finally:
            MODE.set(outer)
            backend.close()
            latest = backend.log
            patience = min(
                patience + (-1 if backend.missed else _EARNED_BY_PLANNED_CALL), _PATIENCE
            )

    compiled.explain = lambda: describe(latest)  # type: ignore[attr-defined]
    return compiled
