"""The change of basis behind Winograd's convolution."""

from __future__ import annotations

from typing import Any

from autograd_nn.kernels.native.vectors import Code, kernel

Matrix = tuple[tuple[float, ...], ...]


@kernel
def sandwich(code: Code, matrix: Matrix, groups: tuple[tuple[int, ...], ...]) -> None:
    """out[n, y, x, :, :, c] = matrix @ source[n, y, x, :, :, c] @ matrix.T, for adjacent c.

    Where rows of the matrix are proportional on one of the `groups` of columns, that part of their
    sums is computed once.
    """
    source, out = code.addresses(2)
    *counts, channels = code.integers(4)
    source_steps, out_steps = code.integers(5), code.integers(5)

    def weighted(terms: list[tuple[float, Any]]) -> Any:
        (weight, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
        total = total if weight == 1 else code.builder.fmul(total, code.constant(weight))
        for weight, vector in rest:
            total = code.call("fmuladd", vector, code.constant(weight), total)
        return total

    def transform(vectors: list[Any]) -> list[Any]:
        parts: dict[Any, Any] = {}

        def term(row: tuple[float, ...], used: list[int]) -> tuple[float, Any]:
            ratios = tuple((row[k] / row[used[-1]], k) for k in used)
            if ratios not in parts:
                parts[ratios] = weighted([(ratio, vectors[k]) for ratio, k in ratios])
            return row[used[-1]], parts[ratios]

        return [
            weighted(
                [term(row, used) for group in groups if (used := [k for k in group if row[k]])]
            )
            for row in matrix
        ]

    size = len(matrix[0])
    for n in code.loop(counts[0]):
        for y in code.loop(counts[1]):
            for x in code.loop(counts[2]):
                for c, rest in code.spans(channels):
                    mask = code.mask(rest)
                    start, end = (
                        base + (n * steps[0] + y * steps[1] + x * steps[2] + c * code.itemsize)
                        for base, steps in ((source, source_steps), (out, out_steps))
                    )
                    rows = [
                        transform([code.load(at, mask) for at in row.steps(source_steps[4], size)])
                        for row in start.steps(source_steps[3], size)
                    ]
                    for j, column in enumerate(end.steps(out_steps[4], len(matrix))):
                        results = transform([row[j] for row in rows])
                        places = column.steps(out_steps[3], len(matrix))
                        for at, result in zip(places, results, strict=True):
                            code.store(at, result, mask)
