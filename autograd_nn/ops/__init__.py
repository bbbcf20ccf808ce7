"""NumPy's functions for Tensors, one family to a file. Importing this fills the table."""

from autograd_nn.ops import (  # noqa: F401
    binary,
    calculus,
    constants,
    creation,
    einsum,
    elementwise,
    in_place,
    indexing,
    joining,
    linalg,
    linalg_factors,
    linalg_norms,
    linalg_spectra,
    products,
    reductions,
    repetition,
    scans,
    selection,
    shapes,
    sorting,
    special,
    statistics,
    steps,
)

# This one comes last, as it gives methods to the ufuncs that are in the table by now.
from autograd_nn.ops import ufunc_methods  # noqa: F401  # isort: skip
