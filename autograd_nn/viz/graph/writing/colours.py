"""One fixed scale for gradient sizes, so that any two drawings can be compared."""

from __future__ import annotations

import math

import numpy as np

INK = "#1f2933"
FAINT = "#616e7c"
LINE = "#7b8794"
GRADIENT = "#a31515"
ALARM = "#a4008c"
ALARM_FILL = "#f6c9ee"
BLANK = "#ffffff"

# Blue against orange is safe for all common kinds of colour blindness, and each shade is light
# enough to carry dark text.
DECADES = (-8, -4, 0, 4, 8)
_SHADES = np.array(
    [(108, 170, 232), (176, 212, 243), (246, 244, 236), (253, 196, 120), (245, 146, 56)]
)


def decade(gradient: float) -> float:
    """log10 of a gradient's size, kept finite."""
    return math.log10(max(abs(gradient), 1e-320)) if math.isfinite(gradient) else 320


def colour_of(gradient: float | None) -> str:
    if gradient is None:
        return BLANK
    if not math.isfinite(gradient):
        return ALARM_FILL
    channels = (round(np.interp(decade(gradient), DECADES, shade)) for shade in _SHADES.T)
    return "#" + "".join(f"{channel:02x}" for channel in channels)
