"""The figures of the experiments and of failed checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autograd_nn.viz.axes import axes_or_new, literal, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def gradient(values: np.ndarray, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    if values.ndim < 2:
        ax.bar(np.arange(values.size), values.ravel())
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set(xlabel="element", ylabel="derivative")
    else:
        limit = _largest(values)
        rows = values.reshape(len(values), -1)
        image = ax.imshow(rows, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
        ax.figure.colorbar(image, ax=ax, label="derivative")
        ax.locator_params("y", integer=True)
    ax.locator_params("x", integer=True)
    ax.set_title("Numerical gradient")
    return ax


def side_by_side(
    name: str, claimed: np.ndarray, numerical: np.ndarray, window: tuple[slice, ...]
) -> Figure:
    """Three heat maps. The first two share a scale, and the difference has its own."""
    panels = {
        "claimed": claimed,
        "numerical": numerical,
        "claimed − numerical": claimed - numerical,
    }
    shape = np.shape(claimed)
    # A vector stands upright. The matrices of a larger array lie one below the other.
    columns = shape[-1] if len(shape) > 1 else 1
    rows = np.size(claimed) // columns
    size = (np.clip(2.2 * columns + 3, 7, 13), np.clip(0.35 * rows + 1.5, 2.2, 7))
    figure, axes = pyplot().subplots(1, 3, figsize=size, sharey=True, layout="constrained")
    colours = pyplot().get_cmap("RdBu_r").with_extremes(bad="0.6")
    limits = [_largest(np.array([claimed, numerical]))] * 2 + [_largest(claimed - numerical)]
    starts = [part.start for part in window]
    labels = [
        ", ".join(map(str, np.add(at, starts[: len(at)]))) for at in np.ndindex(shape[:-1] or shape)
    ]
    for ax, (title, values), limit in zip(axes, panels.items(), limits, strict=True):
        values = np.reshape(values, (rows, columns))
        image = ax.imshow(values, colours, vmin=-limit, vmax=limit, aspect="auto")
        ax.set_title(title)
        ticks = range(0, columns if len(shape) > 1 else 0, -(-columns // 8))
        ax.set_xticks(ticks, [str(starts[-1] + i) for i in ticks])
        for row in range(shape[-2], rows, shape[-2]) if len(shape) > 2 else ():
            ax.axhline(row - 0.5, color="black", linewidth=0.8)
        for (row, column), x in np.ndenumerate(values) if columns <= 6 and rows <= 16 else ():
            # Beside the real differences, the rounding in the others is no news.
            text = "0" if abs(x) < 1e-4 * limit and ax is axes[2] else f"{x + 0:.3g}"
            ink = "white" if 0.6 * limit < abs(x) < np.inf else "black"
            ax.text(column, row, text, color=ink, ha="center", va="center", fontsize="small")
        if ax is not axes[0]:
            figure.colorbar(image, ax=ax)
    stride = -(-rows // 16)
    axes[0].set_yticks(range(0, rows, stride), labels[::stride])
    part = ", ".join(f"{x.start}:{x.stop}" for x in window)
    figure.suptitle(literal(f"Gradient of {name}" + (f"[{part}]" if part else "")))
    return figure


def _largest(values: np.ndarray) -> float:
    return np.max(np.abs(values), initial=0, where=np.isfinite(values)) or 1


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
