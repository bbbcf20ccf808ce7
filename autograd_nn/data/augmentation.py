"""Random rotations, shifts, crops and flips, drawn anew for each image of a batch.

Each is an affine map from a pixel of the result to the place that it is read from. Several in a
row multiply into one map, so the images are resampled, and blurred, only once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from numbers import Integral, Real
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, wrap
from autograd_nn.core.arrays import as_real
from autograd_nn.kernels.warp import warp
from autograd_nn.protocols import ArrayLike
from autograd_nn.random import generator

Size = tuple[int, int]


@dataclass(frozen=True)
class _Move:
    fill: float | None = field(default=None, kw_only=True)

    def __call__(self, images: ArrayLike) -> Tensor | np.ndarray:
        """(N, C, H, W) or (N, H, W) images, moved. A Tensor gives a Tensor, and others an array."""
        return _resample(images, [self])

    def _draw(self, maps: np.ndarray, size: Size) -> Size:
        """Turn (N, 3, 3) identities into random maps of (row, column, 1), measured from the
        images' centres. Returns the size of the result."""
        raise NotImplementedError


@dataclass(frozen=True)
class RandomRotation(_Move):
    """Rotates about the centre by an angle uniform in ±`degrees`, or in a (least, most) pair.

    Positive angles are anticlockwise. Uncovered pixels get `fill`, by default 0.

    >>> RandomRotation((90, 90))([[[1, 2], [3, 4]]])
    array([[[2, 4],
            [1, 3]]])
    """

    degrees: float | tuple[float, float]

    def __post_init__(self) -> None:
        self._range()

    def _range(self) -> tuple[float, float]:
        least, most = _pair("degrees", self.degrees, Real, -math.inf)
        least = -least if isinstance(self.degrees, Real) else least
        if least > most:
            raise ValueError(f"degrees must be at least 0, or (least, most), not {self.degrees!r}.")
        return least, most

    def _draw(self, maps: np.ndarray, size: Size) -> Size:
        angles = np.radians(generator().uniform(*self._range(), len(maps)))
        maps[:, 0, 0] = maps[:, 1, 1] = np.cos(angles)
        maps[:, 0, 1] = np.sin(angles)
        maps[:, 1, 0] = -maps[:, 0, 1]
        return size


@dataclass(frozen=True)
class RandomShift(_Move):
    """Shifts by a distance uniform in ±`pixels`, given as one number or as (rows, columns).

    Distances include fractions of a pixel; `RandomCrop` with padding shifts by whole ones.
    """

    pixels: float | tuple[float, float]

    def __post_init__(self) -> None:
        _pair("pixels", self.pixels, Real, 0)

    def _draw(self, maps: np.ndarray, size: Size) -> Size:
        maps[:, :2, 2] = generator().uniform(-1, 1, (len(maps), 2)) * self.pixels
        return size


@dataclass(frozen=True)
class RandomCrop(_Move):
    """Cuts out a window of `size` after adding `padding` pixels of `fill` to each side.

    Each is one number or (rows, columns). Every position of the window is equally likely.
    """

    size: int | Size
    padding: int | Size = 0

    def __post_init__(self) -> None:
        _pair("size", self.size, Integral, 1)
        _pair("padding", self.padding, Integral, 0)

    def _draw(self, maps: np.ndarray, size: Size) -> Size:
        window = _pair("size", self.size, Integral, 1)
        slack = np.subtract(size, window) + 2 * np.asarray(self.padding)
        if slack.min() < 0:
            raise ShapeError(
                f"{self} does not fit in images of size {size}. Use a smaller size or more padding."
            )
        maps[:, :2, 2] = generator().integers(slack + 1, size=(len(maps), 2)) - slack / 2
        return window


@dataclass(frozen=True)
class _Flip(_Move):
    p: float = 0.5
    _axis = 0

    def __post_init__(self) -> None:
        if not isinstance(self.p, Real) or not 0 <= self.p <= 1:
            raise ValueError(f"p must be a probability between 0 and 1, but got {self.p!r}.")

    def _draw(self, maps: np.ndarray, size: Size) -> Size:
        maps[generator().random(len(maps)) < self.p, self._axis, self._axis] = -1
        return size


class RandomVerticalFlip(_Flip):
    """Swaps top and bottom with probability `p`."""


class RandomHorizontalFlip(_Flip):
    """Swaps left and right with probability `p`."""

    _axis = 1


class Compose:
    """Applies functions of a batch in order. Neighbouring moves share one resampling.

    >>> augment = Compose([RandomRotation(10), RandomShift(2), RandomCrop(24)])
    >>> augment(np.zeros((100, 1, 28, 28), np.float32)).shape
    (100, 1, 24, 24)
    """

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self.transforms = tuple(transforms)
        for transform in self.transforms:
            if not callable(transform) or isinstance(transform, type):
                raise TypeError(
                    f"Expected functions of a batch, such as RandomShift(2), but got {transform!r}."
                )

    def __call__(self, images: ArrayLike) -> ArrayLike:
        for are_moves, group in groupby(self.transforms, lambda step: isinstance(step, _Move)):
            steps: list[Any] = list(group)
            if are_moves:
                images = _resample(images, steps)
            else:
                for step in steps:
                    images = step(images)
        return images

    def __repr__(self) -> str:
        return f"Compose({list(self.transforms)})"


def _resample(images: ArrayLike, moves: Sequence[_Move]) -> Tensor | np.ndarray:
    array = as_real(images)
    if array.ndim not in (3, 4):
        raise ShapeError(
            f"Augmentation needs a batch of shape (N, C, H, W) or (N, H, W), but got {array.shape}."
            " Reshape flat rows into images first."
        )
    maps, size = _draw_maps(moves, len(array), (array.shape[-2], array.shape[-1]))
    # Crops and flips land on whole pixels, which are copied exactly.
    bilinear = bool((maps != np.rint(maps)).any())
    planes = array if array.ndim == 4 else array[:, None]
    out = warp(planes, maps, size, bilinear, _fill_of(moves, array.dtype))
    out = out if array.ndim == 4 else out[:, 0]
    return wrap(out) if isinstance(images, Tensor) else out


def _draw_maps(moves: Sequence[_Move], count: int, size: Size) -> tuple[np.ndarray, Size]:
    """All the moves as one (N, 2, 3) map between pixel indices, and the size of the result."""
    maps = np.array([[1, 0, (size[0] - 1) / 2], [0, 1, (size[1] - 1) / 2]])
    for move in moves:
        own = np.tile(np.eye(3), (count, 1, 1))
        size = move._draw(own, size)
        maps = maps @ own
    return maps @ [[1, 0, (1 - size[0]) / 2], [0, 1, (1 - size[1]) / 2], [0, 0, 1]], size


def _fill_of(moves: Sequence[_Move], dtype: np.dtype) -> float:
    fills = {move.fill for move in moves if move.fill is not None}
    if len(fills) > 1:
        raise ValueError(f"Moves in a row share one fill, but got {sorted(fills)}. Give just one.")
    fill = fills.pop() if fills else 0
    if not math.isfinite(fill) or (dtype.kind != "f" and np.array(fill).astype(dtype) != fill):
        raise ValueError(f"fill must be a finite value that {dtype} images hold, not {fill!r}.")
    return fill


def _pair(name: str, value: object, kind: Any, least: float) -> tuple[Any, Any]:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or not all(
        isinstance(number, kind) and math.isfinite(number) and number >= least for number in pair
    ):
        numbers = "whole numbers" if kind is Integral else "finite numbers"
        bound = f" of at least {least}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be one or two {numbers}{bound}, but got {value!r}.")
    return pair[0], pair[1]
