"""The rows of the op table that do not run as one plan. Every other row does.

A row that is listed here and no longer splits or falls back fails too, so the lists stay true.
"""

# They read a value, or use an op that cannot wait, so what is pending has to run first.
SPLIT = {
    # With no gradient
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift", "gcd", "lcm",
    "nonzero", "flatnonzero", "argwhere", "lexsort",
    "argmax", "argmin",
    "nanargmax", "nanargmin", "argsort", "count_nonzero",
    "allclose", "array_equal", "array_equiv",
    "min_scalar_type",
    "array2string", "array_str", "array_repr",
    "argpartition", "searchsorted", "digitize", "where without branches", "linalg.matrix_rank",
    "constants of linear algebra",
    "gradient norms",
    # With a gradient
    "getitem", "setitem", "scatter_add", "frexp", "select", "piecewise",
    "linalg.solve", "linalg.inv", "linalg.det", "linalg.slogdet",
    "slogdet that keeps its factors", "linalg.matrix_power",
    "linalg.tensorinv", "linalg.tensorsolve", "linalg.cholesky",
    "linalg.qr", "linalg.pinv", "linalg.lstsq", "linalg.eigh", "linalg.eigvalsh", "linalg.eig",
    "linalg.svd", "linalg.svdvals", "linalg.norm of matrices",
    "linalg.cond",
    "F.max_pool2d", "F.avg_pool2d's rule", "tensordot", "diff",
    "gradient", "interp",
    "sum with where and initial", "prod with where and initial", "max with where and initial",
    "min with where and initial", "nanmean", "nanvar", "nanstd",
    "subtract.reduce", "divide.reduce",
    "average", "cov", "bincount", "unique",
    "quantile in q",
    "split",
    "array_split", "tile", "take",
    "extract", "trim_zeros", "trace", "diag", "diagflat", "linspace",
    "geomspace", "copyto", "put", "place", "put_along_axis", "fill_diagonal",
}  # fmt: skip

# The backward pass, or some other part of the call, runs op by op.
FALL_BACK = {
    "getitem", "setitem", "scatter_add", "piecewise", "linalg.solve", "linalg.inv", "linalg.det",
    "linalg.slogdet", "slogdet that keeps its factors", "linalg.matrix_power", "linalg.tensorinv",
    "linalg.tensorsolve",
    "linalg.diagonal", "linalg.trace", "linalg.cholesky", "linalg.qr", "linalg.pinv",
    "linalg.lstsq", "linalg.eigh", "linalg.eigvalsh", "linalg.eig", "linalg.svd", "linalg.svdvals",
    "linalg.norm of matrices", "linalg.cond",
    "marks of non-smooth elements", "tensordot", "einsum",
    "einsum in other forms", "diff", "gradient", "sum with where and initial",
    "prod with where and initial", "max with where and initial", "min with where and initial",
    "subtract.reduce", "divide.reduce",
    "corrcoef", "bincount",
    "split", "array_split", "tile",
    "take", "extract", "diagonal", "trace", "diag", "sliding_window_view",
    "diagflat", "linspace", "copyto", "put", "put_along_axis", "fill_diagonal",
}  # fmt: skip

# Of those that fall back, these get no plan for any part of the call.
NO_PLAN = {
    "diagonal", "linalg.diagonal", "linalg.trace", "einsum", "einsum in other forms",
    "sliding_window_view",
    "marks of non-smooth elements",
    "corrcoef",
}  # fmt: skip

# Of the rows above, these run as one plan for some settings, such as an index that is not a mask.
SOMETIMES_WHOLE = {
    "getitem", "setitem", "scatter_add", "linalg.matrix_power", "einsum",
}  # fmt: skip
