"""The small constants that keep a logarithm or a root finite, as in `log(y + 1e-7)`.

Textbooks leave them out of the backward pass. With them all but gone, a check shows whether that is
all that is wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.checks.layers.contents import put
from autograd_nn.checks.layers.trial import Trial
from autograd_nn.checks.mistakes.code import functions_of, lines_run
from autograd_nn.tracing.source import is_installed

_LARGEST, _SHRINKING = 1e-5, 1e-100
_NAME = re.compile("eps|delta|guard|tiny", re.IGNORECASE)


class Guards(NamedTuple):
    functions: list[FunctionType]  # that have some as literals or defaults
    attributes: list[tuple[Any, Any, float]]  # each with its holder and key

    @contextmanager
    def shrunk(self) -> Iterator[None]:
        with ExitStack() as stack:
            for holder, key, value in self.attributes:
                stack.callback(put, holder, key, value)
                put(holder, key, value * _SHRINKING)
            for function in self.functions:
                for name in ("__code__", "__defaults__"):
                    stack.callback(partial(setattr, function, name, getattr(function, name)))
                code, defaults = function.__code__, function.__defaults__
                function.__code__ = code.replace(co_consts=tuple(map(_shrunk, code.co_consts)))
                function.__defaults__ = defaults and tuple(map(_shrunk, defaults))
            yield


def guards_of(trial: Trial) -> Guards:
    with lines_run() as forward:
        size = trial.output(trial.points).size
    with lines_run() as both:
        trial.gradients(np.ones(size))
    codes = [code for code in {*forward, *both} if not is_installed(code.co_filename)]
    codes = [
        x
        for x in codes
        if any(map(_is_guard, x.co_consts)) or _NAME.search(" ".join(x.co_varnames))
    ]
    functions = [
        x for code in codes for x in functions_of(code) if any(map(_is_guard, _numbers_of(x)))
    ]
    attributes = [
        (holder, key, value)
        for holder, items in trial.start.contents.holders
        for key, value in items.items()
        if isinstance(key, str) and _NAME.search(key) and _is_guard(value)
    ]
    return Guards(functions, attributes)


def _numbers_of(function: FunctionType) -> tuple[object, ...]:
    return function.__code__.co_consts + (function.__defaults__ or ())


def _is_guard(value: object) -> bool:
    return isinstance(value, float) and 0 < value <= _LARGEST


def _shrunk(value: Any) -> object:
    return value * _SHRINKING if _is_guard(value) else value
