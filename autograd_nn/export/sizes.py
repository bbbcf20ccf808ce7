"""Which inputs' batch axes are free, which of them go together, and the sizes to try."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Collection, Mapping
from types import FrameType

from autograd_nn.export.laws import Sizes
from autograd_nn.tracing.source import is_library

Lengths = Mapping[str, int]  # of the inputs' batch axes

_SMALL = (2, 3, 5)  # Three, so that a law with two unknowns can fail. At 1, axes broadcast.
_FURTHER = (1, 4, 32, 257, 4099, 65537)


def free_axes(lengths: Lengths, runs: Callable[[Lengths], bool]) -> list[list[str]]:
    """Groups of inputs, where the model needs one length for each group.

    A later input that the model takes at no other length, such as a vector of weights, is in none.
    """
    if len(lengths) == 1:
        return [list(lengths)]
    pending, base, groups = list(lengths), dict(lengths), list[list[str]]()
    while pending:
        first = pending[0]
        alike = [name for name in pending if lengths[name] == lengths[first]]
        # Not another input's length, at which one of length 1 would still broadcast against it.
        other = next(n for n in itertools.count(2) if n not in base.values())
        options = [alike, [first], *[[x for x in alike if x != odd] for odd in alike[1:]]]
        group = next((x for x in options if runs(base | dict.fromkeys(x, other))), [])
        if not (group or groups):
            return [alike]  # The first input must be free, and tracing it will say why it is not.
        base |= dict.fromkeys(group, other)
        pending = [name for name in pending[1:] if name not in group]
        loners = [name for name in group if group[1:] and runs(base | {name: other + 1})]
        groups += [[name for name in group if name not in loners], *[[name] for name in loners]]
    return sorted(filter(None, groups), key=lambda group: list(lengths).index(group[0]))


def sizes_to_fit(count: int) -> list[Sizes]:
    """Each axis varies alone, and then all do, which tells a sum from a product."""
    least, *others = _SMALL
    alone = [_with(least, count, i, n) for i in range(count) for n in others]
    return list(dict.fromkeys([(least,) * count, *alone, tuple(range(3, 3 + count))]))


def sizes_to_check(example: Sizes, named: Collection[int]) -> list[Sizes]:
    """A test such as `len(x) == self.batch_size` holds only at a number that is `named`."""
    count, lengths = len(example), {*_FURTHER, *[n + (n > _FURTHER[-1]) for n in named]}
    alone = [_with(_SMALL[0], count, i, n) for n in lengths for i in range(count)]
    every = {example, *alone, *[(n,) * count for n in _FURTHER]} - {*sizes_to_fit(count)}
    return sorted(every, key=sum)


def numbers_at_hand() -> set[int]:
    """The integers that the running model's own code names: literals, globals and attributes."""
    found: list[object] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != f"{__package__}.exporting":
        if not is_library((code := frame.f_code).co_filename):
            own = frame.f_locals
            spaces = frame.f_globals, getattr(own.get("self"), "__dict__", {})
            found += [*code.co_consts, *map(own.get, code.co_freevars)]
            found += [space.get(name) for space in spaces for name in code.co_names]
        frame = frame.f_back
    found += [n for x in found if type(x) is tuple for n in x[:8]]  # as in `len(x) in (8, 16)`
    return {n for n in found if type(n) is int and 0 < n < 1 << 24}


def _with(base: int, count: int, axis: int, length: int) -> Sizes:
    return tuple(length if i == axis else base for i in range(count))
