"""Finite differences in the open: numerical gradients, step sweeps and Taylor tests."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn import tree
from autograd_nn.checks import plots
from autograd_nn.checks.by_hand import ArrayFunction
from autograd_nn.checks.calling import is_one_value, plain_mode
from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.directions import Lines
from autograd_nn.checks.differences.problem import FLOAT64, OP_COST, Problem, step_scales, weights
from autograd_nn.checks.differences.richardson import EPS, KINK
from autograd_nn.checks.graph.function import checked_function
from autograd_nn.core import Tensor, value_of
from autograd_nn.ops.complex_parts import as_pairs
from autograd_nn.protocols import ArrayLike
from autograd_nn.switch import isolated
from autograd_nn.tree import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Along = Callable[[float], Any]  # f(x + t * direction), as a function of t


def _central(f: Along, h: float) -> np.ndarray:
    return (f(h) - f(-h)) / (2 * h)


# Each formula, with the power of the step that its error falls as.
METHODS: dict[str, tuple[Callable[[Along, float], Any], int]] = {
    "forward": (lambda f, h: (f(h) - f(0.0)) / h, 1),
    "central": (_central, 2),
    "richardson": (lambda f, h: (4 * _central(f, h / 2) - _central(f, h)) / 3, 4),
}


def _method(name: str) -> tuple[Callable[[Along, float], Any], int]:
    if name not in METHODS:
        raise ValueError(f"The method must be one of {', '.join(METHODS)}, but got {name!r}.")
    return METHODS[name]


def _positive(steps: ArrayLike) -> np.ndarray:
    array = np.array(steps, FLOAT64, ndmin=1)
    if not array.size or not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"Steps must be positive and finite, but got {steps}.")
    return array


class NumericalGradient(np.ndarray):
    """An array of derivatives that can plot itself. Arithmetic on it gives plain arrays."""

    def __array_wrap__(
        self, array: np.ndarray, context: object = None, return_scalar: bool = False
    ) -> Any:
        return array.view(np.ndarray)[()]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Bars for a vector, and a heat map for anything larger. Returns the axes."""
        return plots.gradient(as_pairs(np.asarray(self)), ax)


@isolated
def numerical_gradient(
    function: Callable[..., Tree],
    inputs: Tree,
    method: str = "richardson",
    step: float | None = None,
) -> Tree:
    """The gradient of a function on arrays by finite differences, in float64.

    Args:
        inputs: An array, or a tuple or dict of arrays. The result is arranged alike, and each of
            its arrays has shape `output.shape + input.shape`.
        method: "forward", (f(x + h) - f(x)) / h; "central", (f(x + h) - f(x - h)) / 2h; or
            "richardson", which combines two central differences so that their h² errors cancel.
        step: h. By default "richardson" searches for a good one for each element, and the other
            methods take the textbook's, in proportion to x.

    >>> numerical_gradient(lambda x: x[0] ** 2 + x[1] ** 2, [3.0, 4.0]).round(9).tolist()
    [6.0, 8.0]
    """
    formula, power = _method(method)
    fixed = None if step is None else _positive(step).item()
    with plain_mode() as state:
        bound = ArrayFunction(function, inputs, state)
        value = bound(bound.points)
        problem = Problem(bound.points, value, bound, lambda seed: [], OP_COST)
        results = []
        for argument, point in enumerate(bound.points):
            slopes = np.empty((point.size, value.size))
            for i, scale in enumerate(step_scales(point).flat):
                h = fixed or (abs(point.flat[i]) + scale * EPS ** (1 / (power + 1))) - abs(
                    point.flat[i]
                )
                slopes[i] = formula(_along_element(problem, argument, i), h)
            if method == "richardson" and fixed is None:
                lines = Lines(problem, argument, None, None, slopes, np.abs(slopes))
                found = Comparison(lines).refine(to_the_end=True)
                slopes = np.where(found.status <= KINK, slopes, found.numerical)
            block = slopes.T.reshape(value.shape + point.shape)
            results.append(bound.from_pairs(block, bound.given[argument]).view(NumericalGradient))
    return tree.rebuild(inputs, results, is_one_value)


def _along_element(problem: Problem, argument: int, element: int) -> Along:
    def along(t: float) -> np.ndarray:
        if t == 0:
            return problem.value.ravel()
        there = problem.points[argument].copy()
        there.flat[element] += t
        return problem.moved(argument, there)

    return along


class _Line(NamedTuple):
    """A function along one line, with its outputs summed under fixed weights."""

    at: Callable[..., Any]  # of the distance along the line, and the dtype to compute in
    slope: float  # as claimed
    rounding: float  # of a value, in float64


@contextmanager
def _line(
    function: Callable[..., Tree], inputs: Tree, gradient: Tree, relative: bool
) -> Iterator[_Line]:
    with plain_mode() as state:
        if gradient is None:
            target = checked_function(function, inputs, None, None, state)
            problem = target.problem(target.evaluate(target.points))
        else:
            bound = ArrayFunction(function, inputs, state)
            problem = bound.problem(gradient, bound.points)
        if not np.isfinite(problem.value).all():
            raise ValueError("The function's result holds inf or NaN at these inputs.")
        seed = _signs(problem.value.size, 0)
        directions = [_signs(x.size, 1 + i).reshape(x.shape) for i, x in enumerate(problem.points)]
        if relative:
            pairs = zip(directions, problem.points, strict=True)
            directions = [v * np.where(x != 0, np.abs(x), step_scales(x)) for v, x in pairs]

        def at(t: float, dtype: np.dtype) -> np.floating:
            pairs = zip(problem.points, directions, strict=True)
            points = [np.asarray(x + t * v, dtype) for x, v in pairs]
            if gradient is None and dtype != FLOAT64:
                state.restore()
                value = value_of(target.function([Tensor(x, requires_grad=True) for x in points]))
            else:
                value = problem.function(points)
            return seed @ np.ravel(value).astype(dtype)

        grads = problem.pullback(seed)
        slope = sum(np.vdot(g, v) for g, v in zip(grads, directions, strict=True))
        sizes = sum(np.abs(g * x).sum() for g, x in zip(grads, problem.points, strict=True))
        yield _Line(at, float(slope), float(EPS * (np.abs(problem.value).sum() + sizes)))


def _signs(count: int, draw: int) -> np.ndarray:
    return np.ones(1) if count == 1 else weights((count,), draw)


@dataclass(repr=False)
class StepSweep:
    """`errors[method, dtype]` holds the relative error at each of `steps`."""

    steps: np.ndarray
    errors: dict[tuple[str, str], np.ndarray]

    def best(self, method: str = "central", dtype: str = "float64") -> tuple[float, float]:
        """The step with the least error, and that error."""
        errors = np.nan_to_num(self.errors[method, np.dtype(dtype).name], nan=np.inf)
        return float(self.steps[errors.argmin()]), float(errors.min())

    def __repr__(self) -> str:
        row = "{:<12}{:<10}{:>9.0e}{:>13.0e}".format
        rows = [row(*key, *self.best(*key)) for key in self.errors]
        return "\n".join(["method      dtype     best step  least error", *rows])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Error against step, on logarithmic axes. Returns the axes."""
        return plots.sweep(self.steps, self.errors, ax)


@isolated
def step_sweep(
    function: Callable[..., Tree],
    inputs: Tree,
    gradient: Tree = None,
    *,
    steps: ArrayLike | None = None,
    methods: Sequence[str] = tuple(METHODS),
    dtypes: Sequence[DTypeLike] = ("float64", "float32"),
) -> StepSweep:
    """The error of finite differences against the step: truncation to the right, rounding left.

    The reference is the backward pass, or `gradient` as `check_gradient` takes it. Several
    inputs are moved along one fixed direction. Where the reference is 0 the error is absolute.

    >>> step, error = step_sweep(np.sin, 1.0).best("central", "float64")
    >>> 1e-7 < step < 1e-4 and error < 1e-10
    True
    """
    steps = np.logspace(-16, 0, 65) if steps is None else _positive(steps)
    formulas = {name: _method(name)[0] for name in methods}
    if not all(np.dtype(dtype).kind == "f" for dtype in dtypes):
        raise TypeError(f"dtypes must all be floats, but got {dtypes}.")
    errors = {}
    with _line(function, inputs, gradient, relative=False) as line:
        for dtype in [np.dtype(given) for given in dtypes]:
            along = cache(partial(line.at, dtype=dtype))
            for name, formula in formulas.items():
                slopes = np.array([formula(along, h) for h in steps.tolist()])
                errors[name, dtype.name] = np.abs(slopes - line.slope) / (abs(line.slope) or 1)
    return StepSweep(steps, errors)


@dataclass(repr=False)
class TaylorTest:
    """How fast f(x + h v) - f(x) - h ∇f·v falls with h: as h² if ∇f is right, as h if not."""

    steps: np.ndarray
    changes: np.ndarray  # |f(x + h v) - f(x)|
    remainders: np.ndarray
    fitted: np.ndarray  # which steps the order was fitted to
    order: float  # inf if no remainder rises above rounding, as for a linear function

    def __repr__(self) -> str:
        if math.isinf(self.order):
            return "Taylor test: the remainder is lost in rounding at every step."
        return f"Taylor test: order {self.order:.2f} (2 or more if the gradient is right, 1 if not)"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Both remainders against the step, with the fitted line. Returns the axes."""
        return plots.taylor(self.steps, self.changes, self.remainders, self.fitted, self.order, ax)


@isolated
def taylor_test(
    function: Callable[..., Tree],
    inputs: Tree,
    gradient: Tree = None,
    *,
    steps: ArrayLike | None = None,
) -> TaylorTest:
    """The remainder of the first-order Taylor expansion, and the order at which it vanishes.

    Steps are relative to the inputs. The gradient is the backward pass's, or `gradient` as
    `check_gradient` takes it. The order is fitted to the shortest steps that rounding leaves clear.

    >>> round(taylor_test(np.exp, [0.5, 1.0]).order, 1)
    2.0
    """
    steps = np.logspace(-12, -1, 34) if steps is None else np.sort(_positive(steps))
    with _line(function, inputs, gradient, relative=True) as line:
        changes = np.array([line.at(h, FLOAT64) for h in steps]) - line.at(0, FLOAT64)
    remainders = np.abs(changes - steps * line.slope)
    clear = remainders > 100 * line.rounding
    fitted = clear & (clear.cumsum() <= 6)
    order = math.inf
    if fitted.sum() > 1:
        order = float(np.polyfit(np.log(steps[fitted]), np.log(remainders[fitted]), 1)[0])
    return TaylorTest(steps, np.abs(changes), remainders, fitted, order)
