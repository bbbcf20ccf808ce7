"""Numbers, shapes and settings as short text."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from autograd_nn.protocols import Settings, Shape

LONGEST_NAME = 60


@lru_cache(1024, typed=True)  # A loop repeats its constants.
def number_text(number: complex | None, digits: int = 4) -> str:
    if number is None:
        return "?"
    if isinstance(number, complex):
        real, imaginary = number_text(number.real, digits), number_text(abs(number.imag), digits)
        return f"{real}{'-' if number.imag < 0 else '+'}{imaginary}j"
    if math.isnan(number):
        return "NaN"
    if 1 <= abs(number) < 1e6:  # Whole digits are never rounded away.
        digits = max(digits, len(str(round(abs(number)))))
    mantissa, _, exponent = f"{number + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def scalar_text(number: float | None, precision: int, digits: int = 4) -> str:
    """A number that is good to `precision` digits: in full if that is short, or else rounded.

    Rounding keeps the cents of a price, and says so where it leaves a number that looks exact.
    """
    full = number_text(number, precision)
    if number is None or _digits_in(full) <= min(7, precision - 2):
        return full
    if 100 <= abs(number) < 1e6:
        digits += len(str(int(abs(number)))) - 2
    rounded = number_text(number, digits)
    return f"≈{rounded}" if _digits_in(rounded) < digits - 1 else rounded


def _digits_in(text: str) -> int:
    return len(text.partition("e")[0].replace(".", "").lstrip("-0"))


def index_text(index: Sequence[int]) -> str:
    return str(list(map(int, index)))


def shape_text(shape: Shape) -> str:
    return str(tuple(map(int, shape)))


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(items: Sequence[Any], describe: Callable[[Any], str] = str) -> str:
    """One text for all the repeats of a loop: the first and the last, unless all read the same.

    Where those two agree and another does not, it stands between them.
    """
    first, last = describe(items[0]), describe(items[-1])
    if first != last:
        return f"{first} … {last}"
    odd = next((text for text in map(describe, items) if text != first), None)
    return first if odd is None else f"{first} … {odd} … {last}"


def printable(text: object, longest: int = LONGEST_NAME) -> str:
    """`text` on one line, cut to `longest`, with control characters spelled out."""
    line = str(text)
    if len(line) > longest:
        line = line[: longest - 1] + "…"
    return "".join(c if c.isprintable() or c in "\u3000\u00a0" else ascii(c)[1:-1] for c in line)


def settings_text(settings: Settings) -> str:
    if settings.keys() == {"index"}:
        index = settings["index"]
        return f"[{', '.join(map(_setting_text, index if type(index) is tuple else (index,)))}]"
    given = {key: item for key, item in settings.items() if item is not None and item is not False}
    return ", ".join(f"{key}={_setting_text(item)}" for key, item in given.items())


def _setting_text(setting: object) -> str:
    if isinstance(setting, slice):
        ends = [setting.start, setting.stop, *([setting.step] if setting.step else [])]
        return ":".join("" if end is None else str(end) for end in ends)
    return "..." if setting is ... else printable(setting)
