"""What the plots share: matplotlib axes, colours, and users' values and text."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import no_grad
from autograd_nn.core.arrays import as_real

# Okabe and Ito's palette, whose colours differ under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
# There is one marker more than there are colours, so that a colour returns with another marker.
MARKERS = "os^DvPX*h"


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Run: pip install matplotlib") from error
    return matplotlib.pyplot


def axes_or_new(ax: Any = None) -> Any:
    """`ax`, or the axes of a new figure."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def style(number: int) -> dict[str, str]:
    """The colour and marker of a plot's series."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def literal(text: Any) -> str:
    """Text that matplotlib shows as it is."""
    # Dollar signs would start a formula, and a legend skips a label that starts with "_".
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def numbers(values: Any) -> np.ndarray:
    """The values of a Tensor, an array or a list of either, outside any graph."""
    with no_grad():
        return as_real(values)
