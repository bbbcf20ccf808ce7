"""Where a NaN or inf that reaches a result starts, in either pass, and what caused it.

Many never reach one, such as the -inf that masks a softmax or the NaN that `where` drops. So the
bad elements of the results are followed back, as far as they were handed on.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from autograd_nn.core import Form, Tensor, primitives, value_of
from autograd_nn.core.mode import changed_mode
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.tracing.reach import elements_reached
from autograd_nn.viz.graph.reading.values import (
    Value,
    ValuesByNode,
    is_bad,
    is_kept,
    kind_of,
    recover_arrays,
    wholes,
)
from autograd_nn.viz.graph.text import index_text, number_text

MOST_EXAMPLES = 3
MOST_INPUTS = 4  # that a sentence names

Mask = np.ndarray


def mark_non_finite(
    values: ValuesByNode, outputs: Sequence[Tensor], ends: list[Value]
) -> set[Value]:
    """Mark the forward pass. Returns the values that may hold a bad element of a result."""
    masks = {
        end: ~np.isfinite(value_of(y))
        for end, y in zip(ends, outputs, strict=True)
        if end.non_finite
    }
    if not masks:
        return set()
    with changed_mode(interceptors=()):
        saved = recover_arrays(values, math.inf)
        arrays = {end: value_of(y) for end, y in zip(ends, outputs, strict=True)}
        followed: dict[Value, list[Value]] = {}
        starts: set[Value] = set()
        for node, value in reversed(wholes(values).items()):
            if value.op and any(result in masks for result in value.results):
                out, *inputs = saved[node]
                arrays |= {x: a for x, a in zip(value.inputs, inputs, strict=True) if is_kept(a)}
                call = Node(node.shape, node.dtype, node.op, (), inputs, out, node.settings)
                known = len(value.findings)
                followed[value] = _follow(call, value, masks)
                starts.update([value] if len(value.findings) > known else [])

    for value, mask in masks.items():
        if value.non_finite:
            value.spoils = value.origin.spoils = True
            value.origin.non_finite = value.origin.non_finite or value.non_finite
            if value.op is None:
                _mark_leaf(value, arrays.get(value), mask)
    # Where the arrays before a NaN are gone and none of them leads to another, the trail ends.
    explained = {value for value in masks if value.op is None and value.non_finite}
    for value, sources in reversed(followed.items()):
        is_explained = value in starts or any(source.origin in explained for source in sources)
        if value.spoils and not is_explained:
            gone = "The graph did not keep the arrays before it. ag.detect_anomaly sees them all."
            value.mark(f"{value.non_finite} first seen here", gone)
        if value.spoils or is_explained:
            explained.add(value)
    return {value.origin for value in masks}


def _follow(call: Node, value: Value, masks: dict[Value, Mask]) -> list[Value]:
    """Hand an op's bad elements on to the inputs that they came from, or else mark the op."""
    assert call.op is not None
    inputs, is_pointwise = call.inputs, call.op.form is Form.POINTWISE
    left = [masks[result] for result in value.results if result in masks]
    if is_pointwise:
        left = [reduce(np.logical_or, left)]
    if is_pointwise and not (value.shape or call.op.drops):  # for speed in long chains
        nans = [x for x in value.inputs if x.non_finite == "NaN" and not x.is_literal]
        if nans:
            masks.update(dict.fromkeys(nans, left[0]))
            return nans
    blamed: dict[int, Mask] = {}

    def reached(i: int) -> Mask:
        return reduce(
            np.logical_or, [elements_reached(call, x, i, value.inputs[i].shape) for x in left]
        )

    # A NaN explains a NaN by itself, and leaves the -inf of a mask beside it innocent.
    for test in (np.isnan, np.isinf) if is_pointwise else (np.isnan, _is_plus_inf, np.isinf):
        bad = {
            i: test(x) for i, x in enumerate(inputs) if value.inputs[i].non_finite and is_kept(x)
        }
        hits = {i: hit for i in bad if (hit := bad[i] & reached(i)).any()}
        blamed |= {i: blamed.get(i, False) | hit for i, hit in hits.items()}
        if hits and is_pointwise:
            left = [left[0] & ~reduce(np.logical_or, hits.values())]
        elif hits and _is_cured_without(call, bad, value, masks):
            left = [np.asarray(False)]
        if not any(mask.any() for mask in left):
            break

    is_left = any(mask.any() for mask in left)
    unknown = [i for i, x in enumerate(inputs) if not is_kept(x) and is_left]
    kinds = [x.non_finite for x in value.results if x in masks and x.non_finite]
    if unknown:
        blamed |= {i: hit for i in unknown if (hit := reached(i)).any()}
        _infer_constant(call, value, blamed)
    elif is_left and kinds and (is_pointwise or not blamed):
        what = f"{kinds[0]} that reaches the result"
        value.mark(f"{kinds[0]} starts here", *_cause(call, value, left[0], what))
    for i, hit in blamed.items():
        if (source := value.inputs[i]).is_literal:  # It has no node of its own.
            given = f"It is given the number {number_text(source.number)}."
            value.mark(f"{source.non_finite} starts here", given)
        else:
            masks[source] = masks.get(source, False) | hit
    return [value.inputs[i] for i in blamed]


def _is_plus_inf(x: np.ndarray) -> Mask:
    return x == np.inf


def _is_cured_without(
    call: Node, bad: Mapping[int, Mask], value: Value, masks: Mapping[Value, Mask]
) -> bool:
    """Whether the op's result is finite once ordinary numbers take the `bad` elements' places."""
    others = (np.isinf(x) & ~bad[i] for i, x in enumerate(call.inputs) if i in bad)
    if not any(mask.any() for mask in others):
        return True  # There is nothing else to blame.
    with suppress(Exception):  # The op may refuse these numbers, or lack an input.
        assert call.op is not None
        inputs = [np.where(bad[i], 0.5, x) if i in bad else x for i, x in enumerate(call.inputs)]
        out = call.op.forward(*inputs, **call.settings)
        results = [(out[x.index] if value.parts else out, masks.get(x)) for x in value.results]
        return all(np.isfinite(x)[mask].all() for x, mask in results if mask is not None)
    return False


def _infer_constant(call: Node, value: Value, blamed: Mapping[int, Mask]) -> None:
    """Adding or moving finite numbers makes no NaN, so it was in the one input that is gone."""
    op = call.op
    only_hands_on = op in (primitives.add, primitives.subtract) or (
        op and op.routes and len(call.inputs) > 1
    )
    if only_hands_on and value.non_finite == "NaN" and len(blamed) == 1:
        source = value.inputs[min(blamed)]
        if source.is_constant and not source.seen:
            source.non_finite = "NaN"


def _mark_leaf(leaf: Value, array: Any, mask: Mask) -> None:
    found = f"It was {leaf.non_finite} before any recorded op ran."
    if array is None:
        found = f"Up to {_count(mask)} are not finite. The graph did not keep the array."
    elif not leaf.is_scalar:
        bad = np.isnan(array) if leaf.non_finite == "NaN" else np.isinf(array)
        places = ", ".join(map(index_text, np.argwhere(bad)[:MOST_EXAMPLES].tolist()))
        more = ", …" if np.count_nonzero(bad) > MOST_EXAMPLES else ""
        found = f"{leaf.non_finite} is in {_count(bad)}, at {places}{more}."
    leaf.mark(f"{leaf.non_finite} comes in here", found)


def _count(mask: Mask) -> str:
    return f"{np.count_nonzero(mask):,} of {mask.size:,} elements"


def _cause(call: Node, value: Value, mask: Mask, what: str) -> list[str]:
    """How many elements are bad, and the inputs that made them so."""
    known = [
        (input_title(value, i), np.asarray(x)) for i, x in enumerate(call.inputs) if is_kept(x)
    ][:MOST_INPUTS]
    lines = [f"It makes {what} in {_count(mask)}."] if mask.size > 1 else []
    if call.op and call.op.form is Form.POINTWISE and mask.shape == value.results[0].shape:
        for place in map(tuple, np.argwhere(mask)[:MOST_EXAMPLES]):
            given = [
                f"{name} = {number_text(np.broadcast_to(x, mask.shape)[place].item(), 6)}"
                for name, x in known
            ]
            start = f"At {index_text(place)}" if place else "Here"
            lines += [f"{start}, {' and '.join(given)}."] if given else []
        return lines
    return lines + [
        f"{name} lies from {number_text(float(x.min()))} to {number_text(float(x.max()))}."
        for name, x in known
        if x.size and x.dtype.kind != "c"
    ]


def input_title(value: Value, position: int) -> str:
    source = value.inputs[position]
    if source.name is not None:
        return source.title if source.op is None else str(source.name)
    if role := value.input_name(position):
        return f"input {position} ({role})"
    return "the input" if len(value.inputs) == 1 else f"input {position}"


def cause_of_gradient(node: Node, value: Value, shares: Sequence[Any]) -> list[str]:
    """Why an op's rules made NaN or inf of a finite gradient."""
    lines = []
    for i, (share, size) in enumerate(zip(shares, value.shares, strict=True)):
        if is_bad(size):
            is_sparse = type(share) is SparseGradient
            mask = ~np.isfinite(share.spelled_out(value.inputs[i].shape) if is_sparse else share)
            what = f"{kind_of(size)} of the gradient for {input_title(value, i)}"
            lines += _cause(node, value, np.asarray(mask), what)
    return list(dict.fromkeys(lines))


def mark_gradients(
    values: ValuesByNode, suspects: set[Value], causes: Mapping[Value, list[str]]
) -> None:
    """Mark the rules that make NaN or inf of finite numbers, if it goes on as far as a leaf."""
    arrives: set[Value] = set()
    for value in wholes(values).values():
        if value.op is None:
            arrives.update([value] if value.grad is None or is_bad(value.grad) else [])
        elif any(map(is_bad, value.shares)):
            pairs = zip(value.inputs, value.shares, strict=True)
            bad = [share for source, share in pairs if is_bad(share) and source.origin in arrives]
            arrives.update([value] if bad else [])
            is_finite = value.grad is not None and not is_bad(value.grad)
            if bad and is_finite and value not in suspects:
                known = [(i, x.number) for i, x in enumerate(value.inputs) if x.number is not None]
                given = [f"Here, {input_title(value, i)} = {number_text(x, 6)}." for i, x in known]
                value.mark(f"{kind_of(bad[0])} gradient starts here", *causes.get(value, given))
        elif value.grad is None:  # The trail may go on unseen.
            arrives.add(value)


def list_marks(values: ValuesByNode, ends: list[Value]) -> list[Value]:
    """The marked values in the order of the forward pass. A marked leaf's users are told of it."""
    marks: list[Value] = []
    for value in wholes(values).values():
        for source in value.inputs:
            if source.alarm and source.op is None:
                value.reads_alarm = True
                marks.append(source)
        if value.alarm and value.op:
            marks.append(value)
    return list(dict.fromkeys([*marks, *(end.origin for end in ends if end.origin.alarm)]))
