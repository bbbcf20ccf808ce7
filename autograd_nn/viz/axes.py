"""What the plots share: matplotlib axes, colours, grids, and users' values and text."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_nn.core import no_grad
from autograd_nn.core.arrays import as_numeric
from autograd_nn.protocols import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, whose colours differ under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
# There is one marker more than there are colours, so that a colour returns with another marker.
MARKERS = "os^DvPX*h"

Limits = tuple[float, float] | None


def pyplot() -> ModuleType:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Run: pip install matplotlib") from error
    return matplotlib.pyplot


def axes_or_new(ax: Axes | None = None) -> Axes:
    """`ax`, or the axes of a new figure."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def style(number: int) -> dict[str, Any]:
    """The colour and marker of a plot's series."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def literal(text: object) -> str:
    """Text that matplotlib shows as it is."""
    # Dollar signs would start a formula, and a legend skips a label that starts with "_".
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def numbers(values: ArrayLike) -> np.ndarray:
    """The values of a Tensor, an array or a list of either, outside any graph."""
    with no_grad():
        return as_numeric(values)


def grid_around(points: np.ndarray, xlim: Limits, ylim: Limits, size: int) -> np.ndarray:
    """(size, size, 2) points, with x along each row. Limits not given fit the finite `points`."""
    finite = points[np.isfinite(points).all(axis=1)].astype(np.float64)
    if not len(finite):
        raise ValueError("No point is finite, so there is no region to show.")
    low, high = finite.min(axis=0), finite.max(axis=0)
    # Points on one line have no extent across it, so that margin is borrowed.
    margin = 0.15 * np.where(high > low, high - low, max(*(high - low), *abs(high)) or 1)
    fitted = np.transpose([low - margin, high + margin])
    x, y = (
        fit if given is None else given for given, fit in zip((xlim, ylim), fitted, strict=True)
    )
    return np.stack(np.meshgrid(np.linspace(x[0], x[1], size), np.linspace(y[0], y[1], size)), -1)
