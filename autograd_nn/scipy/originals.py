"""The way to SciPy's own distributions. They have state, so `compile` does not replay this file."""

from typing import Any


def scipys_distribution(name: str) -> Any:
    from scipy import stats  # It is slow to load, and no derivative needs it.

    return getattr(stats, name)
