"""The experiments' figures. Each draws on the given axes, or new ones, and returns them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autograd_nn.viz.axes import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def gradient(values: np.ndarray, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    if values.ndim < 2:
        ax.bar(np.arange(values.size), values.ravel())
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set(xlabel="element", ylabel="derivative")
    else:
        limit = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
        rows = values.reshape(len(values), -1)
        image = ax.imshow(rows, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
        ax.figure.colorbar(image, ax=ax, label="derivative")
        ax.locator_params("y", integer=True)
    ax.locator_params("x", integer=True)
    ax.set_title("Numerical gradient")
    return ax


def sweep(steps: np.ndarray, errors: dict[tuple[str, str], np.ndarray], ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    methods, dtypes = (list(dict.fromkeys(names)) for names in zip(*errors, strict=True))
    for (method, dtype), error in errors.items():
        style = ("-", "--", ":", "-.")[dtypes.index(dtype) % 4]
        colour = f"C{methods.index(method)}"
        ax.loglog(steps, _visible(error), style, color=colour, label=f"{method}, {dtype}")
    ax.set(
        xlabel="step",
        ylabel="relative error",
        title="Rounding on the left, truncation on the right",
    )
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small", loc="lower left")
    return ax


def taylor(
    steps: np.ndarray,
    changes: np.ndarray,
    remainders: np.ndarray,
    fitted: np.ndarray,
    order: float,
    ax: Axes | None,
) -> Axes:
    ax = axes_or_new(ax)
    ax.loglog(steps, _visible(changes), ".", color="0.6", label="|f(x + hv) − f(x)|")
    ax.loglog(steps, _visible(remainders), "o", markersize=4, label="|f(x + hv) − f(x) − h ∇f·v|")
    if np.isfinite(order):
        start = fitted.argmax()
        line = remainders[start] * (steps[start:] / steps[start]) ** order
        ax.loglog(steps[start:], line, linewidth=1, label=f"fitted order {order:.2f}")
    ax.set(xlabel="relative step h", ylabel="remainder", title="Taylor test")
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")
    return ax


def _visible(values: np.ndarray) -> np.ndarray:
    """A logarithmic axis has no place for 0, so it becomes a gap."""
    return np.where(values > 0, values, np.nan)
