"""The one random stream behind initialisation, dropout and shuffling."""

from __future__ import annotations

from functools import cache

import numpy as np


@cache
def generator() -> np.random.Generator:
    """The library's generator. Its `bit_generator.state` can be saved and put back."""
    return np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Make the library's random draws repeatable. NumPy's global state is left alone."""
    generator().bit_generator.state = np.random.PCG64(seed).state
