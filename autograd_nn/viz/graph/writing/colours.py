"""One fixed scale for gradient sizes, so that any two drawings can be compared."""

from __future__ import annotations

import math

import numpy as np

INK = "#1f2933"
FAINT = "#616e7c"
LINE = "#7b8794"
GRADIENT = "#8b0f0f"
ALARM = "#860072"
ALARM_FILL = "#f6c9ee"
BLANK = "#ffffff"
ZERO = "#d5d8dc"  # A gradient of exactly 0 did not vanish: nothing depends on the value.

# Blue against orange is safe for all common kinds of colour blindness, and each shade is light
# enough for every colour of text to have a contrast of 4.5 on it.
DECADES = (-8, -4, 0, 4, 8)
_SHADES = np.array(
    [(140, 198, 255), (193, 221, 246), (246, 244, 236), (251, 206, 154), (255, 168, 72)]
)


def decade(gradient: float) -> float:
    """log10 of a gradient's size, kept finite."""
    return math.log10(max(abs(gradient), 1e-320)) if math.isfinite(gradient) else 320


def colour_of(gradient: float | None) -> str:
    if gradient is None:
        return BLANK
    if gradient == 0:
        return ZERO
    if not math.isfinite(gradient):
        return ALARM_FILL
    channels = (round(np.interp(decade(gradient), DECADES, shade)) for shade in _SHADES.T)
    return "#" + "".join(f"{channel:02x}" for channel in channels)
