"""The rows of the op table for which vmap runs the whole function once for each item.

A row that is listed here and no longer loops fails too, so the list stays true.
"""

LOOPED = {
    "F.dropout", "allclose", "argwhere", "array2string", "array_equal", "array_equiv",
    "array_repr", "array_str", "extract", "flatnonzero", "min_scalar_type", "nonzero", "piecewise",
    "trim_zeros", "draws", "unique", "where without branches",
    "histogram_bin_edges", "sets", "unique_all",
}  # fmt: skip
