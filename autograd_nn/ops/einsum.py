"""`einsum`, written as diagonals, sums and matrix products, which all have their rules."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, implements
from autograd_nn.ops.arguments import cast, is_example, operand
from autograd_nn.ops.products import matmul
from autograd_nn.ops.shapes import regroup, with_shape
from autograd_nn.protocols import (
    Array,
    ArrayLike,
)

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
Term = tuple[Array, str]  # a tensor, and a letter for each of its axes


def _as_subscripts(arguments: tuple[Any, ...]) -> tuple[str, tuple[Array, ...]]:
    """Read either form of the call: with a string, or with a list of axes after each operand."""
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def spell(axes: Sequence[int | EllipsisType]) -> str:
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    inputs = ",".join(map(spell, arguments[1::2]))
    if len(arguments) % 2:
        return f"{inputs}->{spell(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


@lru_cache(maxsize=256)
def _plan(
    subscripts: str, shapes: tuple[tuple[int, ...], ...]
) -> tuple[list[str], str, Sequence[tuple[int, ...]]]:
    """The letters of each operand and of the result, and the order in which to take products."""
    # NumPy refuses what is malformed, and on one element it has next to nothing to compute.
    np.einsum(subscripts, *(np.ones((1,) * len(shape)) for shape in shapes))
    inputs, arrow, output = subscripts.partition("->")
    terms = inputs.split(",")
    hidden = [len(s) - len(t.replace("...", "")) for t, s in zip(terms, shapes, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(hidden)]
    if not arrow:
        once = [letter for letter, n in Counter(inputs).items() if n == 1 and letter.isalpha()]
        output = "..." + "".join(sorted(once))
    output = output.replace("...", spare)
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]

    lengths: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for letter, n in zip(term, shape, strict=True):
            known = lengths.get(letter, 1)
            if n != shape[term.index(letter)] or (n != known and 1 not in (n, known)):
                raise ShapeError(
                    f"einsum({subscripts!r}) got shapes {shapes}, in which axes with the same "
                    "letter differ in length."
                )
            lengths[letter] = known if n == 1 else n
    if len(terms) < 3:
        return terms, output, [tuple(range(len(terms)))]
    outlines = [np.broadcast_to(0.0, shape) for shape in shapes]
    path, _ = np.einsum_path(f"{','.join(terms)}->{output}", *outlines, optimize=("greedy", 2**62))
    return terms, output, path[1:]


def _keep_only(term: Term, needed: str) -> Term:
    """Take the diagonal of each repeated letter, and sum over those that nothing else needs."""
    x, letters = term
    for letter in letters:
        while letters.count(letter) > 1:
            first = letters.index(letter)
            x = np.diagonal(x, 0, first, letters.index(letter, first + 1))
            letters = letters.replace(letter, "", 2) + letter
    summed = tuple([i for i, letter in enumerate(letters) if letter not in needed])
    if summed:
        x = x.sum(summed, x.dtype)
    return x, "".join([letter for letter in letters if letter in needed])


def _without_stretched(term: Term, other: Term) -> Term:
    """Drop the axes of length 1 that would be broadcast against the other term's."""
    x, letters = term
    lengths = dict(zip(other[1], other[0].shape, strict=True))
    kept = {k: n for k, n in zip(letters, x.shape, strict=True) if n != 1 or lengths.get(k, 1) == 1}
    return with_shape(x, tuple(kept.values())), "".join(kept)


def _arranged(term: Term, *groups: Sequence[str]) -> Array:
    x, letters = term
    return regroup(x, *([letters.index(k) for k in group if k in letters] for group in groups))


def _contract(a: Term, b: Term, needed: str) -> Term:
    """The product of two terms, summed over the letters that are not `needed`."""
    a, b = _keep_only(a, needed + b[1]), _keep_only(b, needed + a[1])
    if 1 in a[0].shape or 1 in b[0].shape:
        a, b = _without_stretched(a, b), _without_stretched(b, a)
        a, b = _keep_only(a, needed + b[1]), _keep_only(b, needed + a[1])
    batch = [k for k in a[1] if k in b[1] and k in needed]
    summed = [k for k in a[1] if k not in needed]
    rows, columns = [k for k in a[1] if k not in b[1]], [k for k in b[1] if k not in a[1]]
    letters = "".join(batch + rows + columns)
    if not summed:
        return _arranged(a, *letters) * _arranged(b, *letters), letters
    lengths = dict(zip(a[1] + b[1], a[0].shape + b[0].shape, strict=True))
    product = matmul(_arranged(a, *batch, rows, summed), _arranged(b, *batch, summed, columns))
    return with_shape(product, tuple([lengths[k] for k in letters])), letters


@implements(np.einsum)
def einsum(
    *arguments: ArrayLike | str, dtype: DTypeLike | None = None, optimize: bool | str | list = True
) -> Array:
    """`optimize` never changes the result. A path is followed; anything else gets a greedy one."""
    subscripts, given = _as_subscripts(arguments)
    tensors = list(map(operand, given))
    letters, output, path = _plan(subscripts, tuple([x.shape for x in tensors]))
    if isinstance(optimize, list) and optimize[:1] == ["einsum_path"]:
        path = optimize[1:]
    elif len(tensors) > 2 and any(map(is_example, tensors)):
        path = [tuple(range(len(tensors)))]  # The greedy one changes with the batch size.
    if dtype is None:
        dtype = np.result_type(*[x.dtype for x in tensors])
    terms = [(cast(x, dtype), term) for x, term in zip(tensors, letters, strict=True)]

    for step in path:
        product, *factors = [terms.pop(i) for i in sorted(step, reverse=True)][::-1]
        while factors:
            factor = factors.pop()
            needed = output + "".join([term for _, term in terms + factors])
            product = _contract(product, factor, needed)
        terms.append(product)
    (result,) = terms
    return _arranged(_keep_only(result, output), *output)
