"""What the native loops take, and from what size they beat NumPy."""

import numpy as np

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
FIXED_EXPONENTS = frozenset({0.5, -0.5, *range(-2, 9)})  # powers that are products and roots

LARGE_ARRAY = 1 << 13  # elements, from which one loop beats several passes of NumPy
HUGE_ARRAY = 1 << 16  # elements, from which a loop on all cores beats even one pass
# Multiply-adds. From here on BLAS would wake its own threads, which then spin and starve ours.
LARGE_PRODUCT = 1 << 18
