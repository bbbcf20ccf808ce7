"""What an op will give, found from its inputs' layouts and its settings alone."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.compiler.pending import Layout
from autograd_nn.core import Form, Op
from autograd_nn.core.arrays import ShapeDtype, is_complex
from autograd_nn.core.mode import Mode
from autograd_nn.core.ownership import shares_memory
from autograd_nn.kernels.schedule import blank
from autograd_nn.protocols import Array, Settings

Like = Layout | type  # an array's layout, or the type of a Python number
Outputs = list[tuple[Layout, bool]]  # with whether each is a view

_RANDOM = Form.RANDOM
_PLAIN = frozenset({int, str, type(None), type(...)})
_inferred: dict[Hashable, Outputs | None] = {}


class CannotFreeze(Exception):
    """A setting has no hashable form."""


def can_wait(op: Op) -> bool:
    """A user's primitive cannot: it may read globals, which could change before the plan runs."""
    return op.is_builtin and (op.fails_late or not op.can_fail) and op.form is not _RANDOM


def harmless(op: Op, inputs: Sequence[Any]) -> Sequence[Any]:
    """The inputs, or for an op that fails late others like them that it does not refuse."""
    return [np.full_like(x, 0.5) for x in inputs] if op.fails_late else inputs


def freeze(setting: Any, indices: list[Any], array_type: Any = np.ndarray) -> object:
    """A hashable form of a setting. Integer arrays in it are moved to `indices`."""
    kind = type(setting)
    if kind in _PLAIN:
        return setting
    if kind is dict:
        if _PLAIN.issuperset(map(type, setting.values())):
            return dict, *setting.items()
        return dict, *[(key, freeze(item, indices, array_type)) for key, item in setting.items()]
    if kind is tuple or kind is list:
        return kind, *[x if type(x) in _PLAIN else freeze(x, indices, array_type) for x in setting]
    if kind is slice:
        return slice, setting.start, setting.stop, setting.step
    if isinstance(setting, array_type) and setting.dtype.kind == "i" and setting.size:
        indices.append(setting)
        return np.ndarray
    if not isinstance(setting, Hashable) or isinstance(setting, array_type):
        raise CannotFreeze
    return kind, setting  # True, 1 and 1.0 are equal, but are not the same setting.


def with_indices(settings: Settings, old: Sequence[object], new: Sequence[object]) -> Settings:
    """The settings, with others in place of the arrays that `freeze` found."""
    replacements = dict(zip(map(id, old), new, strict=True))
    return tree.map_leaves(lambda x: replacements.get(id(x), x), settings) if old else settings


def dense(like: ShapeDtype | Array) -> Layout:
    """The layout in C order."""
    return Layout(like.shape, like.dtype, np.empty(like.shape, like.dtype).strides)


def infer(
    op: Op, inputs: Sequence[Like], settings: Settings, array_type: type = np.ndarray
) -> Outputs | None:
    """None if the op cannot wait. It runs on zeros, once for each layout.

    The dtypes, the strides and the errors are then NumPy's own.
    """
    indices: list[Any] = [x for x in tree.leaves(settings) if type(x) is array_type]
    try:
        key = (op, *inputs, freeze(settings, [], array_type), *map(dense, indices))
    except CannotFreeze:  # A rule has made an index of its own.
        key = None
    outputs = _inferred.get(key, False) if key else False
    if outputs is False:
        if len(_inferred) > 4096:
            _inferred.clear()
        settings = with_indices(settings, indices, [blank(*dense(x)) for x in indices])
        outputs = Mode().run(_run_on_zeros, op, inputs, settings)
        if key:
            _inferred[key] = outputs
    return outputs  # type: ignore[return-value]


def _run_on_zeros(op: Op, inputs: Sequence[Like], settings: Settings) -> Outputs | None:
    samples = [
        like(1) if isinstance(like, type) else blank(*like) if like.shape else like.dtype.type(0)
        for like in inputs
    ]
    np.seterr(all="ignore")
    try:
        outs = tree.leaves(op.bind(harmless(op, samples), settings))
    except Exception:
        return None  # Running it at once raises the error where it belongs.
    if not all(map(np.size, (*outs, *samples))):
        return None
    if any(map(is_complex, (*outs, *samples))):  # The loops of a plan work on real numbers.
        return None
    is_view = op.makes_view and shares_memory(outs[0], samples[0])
    return [(Layout(out.shape, out.dtype, out.strides), is_view) for out in outs]
