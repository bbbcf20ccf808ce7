"""Naming the columns of a table that hold no numbers."""

from __future__ import annotations

import re
from datetime import date, timedelta
from typing import Any

import numpy as np

_NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s*", re.IGNORECASE)
_Text = str | bytes | date | timedelta


def refuse_text(table: Any, subject: str) -> None:
    """Raise if it has text or dates, with the name and a value of each such column."""
    if fields := getattr(getattr(table, "dtype", None), "names", None):
        columns = {name: table[name].tolist() for name in fields if table[name].ndim == 1}
    elif (cells := np.asarray(table, object)).ndim == 2:
        columns = dict(zip(getattr(table, "columns", range(cells.shape[1])), cells.T, strict=True))
    else:
        columns = {getattr(table, "name", None): cells} if cells.ndim == 1 else {}
    found = []
    for name, column in columns.items():
        if rows := [i for i, x in enumerate(column) if isinstance(x, _Text)]:
            # One stray "?" makes a reader of CSV files keep a whole column of numbers as text.
            row = next((i for i in rows if not _NUMBER.fullmatch(str(column[i]))), rows[0])
            place = f"in row {row}" if name is None else f"in column {name!r}, row {row}"
            # One row of a DataFrame is a Series whose labels are the columns' names.
            if hasattr(table, "iloc") and table.ndim == 1 and not isinstance(name, str):
                place = f"at {table.index[row]!r}"
            found.append(f"{column[row]!r:.40} {place}")
    if found:
        raise TypeError(
            f"{subject} must hold numbers, but has {', and '.join(found[:8])}. Leave that out, "
            "or encode it, as with pandas.get_dummies or np.unique(return_inverse=True)."
        ) from None
