"""The rows of the op table for which vmap runs the whole function once for each item.

A row that is listed here and no longer loops fails too, so the list stays true.
"""

LOOPED = {
    "F.dropout", "allclose",
    "argwhere", "array2string", "array_equal", "array_equiv", "array_repr", "array_str", "cumprod",
    "cumulative_prod", "extract", "flatnonzero", "fmax.accumulate", "fmin.accumulate", "hypot",
    "maximum.accumulate", "min_scalar_type", "minimum.accumulate", "multiply.accumulate",
    "multiply.reduce", "nan_to_num", "nancumprod", "nanprod", "nonzero", "piecewise", "prod",
    "prod with where and dtype", "prod with where and initial", "trim_zeros", "unique",
    "where without branches",
}  # fmt: skip
