"""The rows of the op table for which vmap runs the whole function once for each item.

A row that is listed here and no longer loops fails too, so the list stays true.
"""

LOOPED = {
    "F.binary_cross_entropy", "F.binary_cross_entropy_with_logits", "F.dropout", "add.at",
    "allclose", "argpartition", "argsort", "argwhere", "array2string", "array_equal", "array_equiv",
    "array_repr", "array_str", "average", "count_nonzero", "cov", "cumprod", "cumulative_prod",
    "digitize", "divide.accumulate", "divide.reduce", "extract", "flatnonzero", "fmax.accumulate",
    "fmin.accumulate", "geomspace", "hypot", "hypot.accumulate", "hypot.reduce", "interp",
    "isclose", "isin", "isneginf", "isposinf", "lexsort", "linalg.cond", "linalg.eig",
    "linalg.eigh", "linalg.eigvalsh", "linalg.lstsq", "linalg.matrix_rank",
    "linalg.norm of matrices", "linalg.norm of vectors", "linalg.pinv", "linalg.qr", "linalg.svd",
    "linalg.svdvals", "linalg.vector_norm", "maximum.accumulate", "maximum.at", "may_share_memory",
    "median", "min_scalar_type", "minimum.accumulate", "minimum.at", "multiply.accumulate",
    "multiply.reduce", "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nanmean", "nanmedian",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nanvar", "nonzero", "pad", "partition",
    "percentile", "piecewise", "place", "prod", "prod with where and dtype",
    "prod with where and initial", "putmask", "quantile", "quantile in q", "searchsorted",
    "shares_memory", "sort", "std", "std with where and dtype", "subtract.at", "trim_zeros",
    "unique", "unwrap", "where without branches",
}  # fmt: skip
