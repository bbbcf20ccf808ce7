"""NumPy's functions for Tensors, one family to a file. Importing this fills the table."""

from autograd_nn.ops import (  # noqa: F401
    accelerator,
    binary,
    calculus,
    constants,
    creation,
    edits,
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

# This comes last, as it goes through the ufuncs that the others have defined.
from autograd_nn.ops import ufunc_methods  # noqa: F401  # isort: skip
