"""Getting matplotlib axes to draw on."""

from __future__ import annotations

from typing import Any


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install the viz extra, or run: pip install matplotlib"
        ) from error
    return matplotlib.pyplot


def axes_or_new(ax: Any = None) -> Any:
    """`ax`, or the axes of a new figure."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax
