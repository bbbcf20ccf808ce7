"""The values of a page, as a table. What the repeats of a loop have in common is written once."""

from __future__ import annotations

import base64
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.reading.values import FEW_ELEMENTS, Value
from autograd_nn.viz.graph.text import LONGEST_NAME, printable, settings_text
from autograd_nn.viz.graph.writing.formulas import formulas_of, input_letters

MOST_FORMULAS = 1000  # Ops that differ in shapes, numbers or settings are each traced.
LEVELS = 127  # of a heat map, on either side of its middle. The level -128 is for NaN and inf.

Record = dict[str, object]


class ValueTable:
    """Numbers the values that it is asked for. The `ops` come with their inputs and shares."""

    def __init__(self, ops: Iterable[Value]) -> None:
        self._ops = set(ops)
        self._ids: dict[object, int] = {}
        self._values: list[Value] = []
        self._kind_ids: dict[Hashable, int] = {}
        self._kinds: list[Record] = []
        self._traced = 0
        self._large: dict[int, list[tuple[np.ndarray, Record]]] = defaultdict(list)  # by length

    def ids(self, values: Iterable[Value]) -> list[int]:
        ids = []
        for value in values:
            key = (value.number, value.dtype) if value.is_literal and not value.alarm else value
            if (known := self._ids.get(key)) is None:
                known = self._ids[key] = len(self._values)
                self._values.append(value)
            ids.append(known)
        return ids

    def record(self) -> Record:
        rows = [self._row(value) for value in self._values]  # The list grows while it is read.
        for arrays in self._large.values():
            _describe_all(arrays)
        return {"rows": rows, "kinds": self._kinds, "levels": LEVELS}

    def _row(self, value: Value) -> list[object]:
        row: list[object] = [self._kind(value), value.order, value.number, value.grad]
        is_whole = value.op is not None and value in self._ops
        row += [self.ids(value.inputs), _shares(value), value.slopes] if is_whole else [(), (), ()]
        return [*row, rarities] if (rarities := self._rarities(value)) else row

    def _rarities(self, value: Value) -> Record:
        record: Record = {}
        for key, elements in (
            ("elements", value.elements),
            ("gradElements", value.grad_elements),
            ("seedElements", value.seed_elements),
        ):
            if elements is not None:
                record[key] = self._elements(elements, value)
        if value.share_elements and value in self._ops:
            record["shareElements"] = list(map(self._elements, value.share_elements, value.inputs))
        if value.seed is not None:
            record["seed"] = value.seed
        if value.parts:
            record["parts"] = self.ids(value.parts)
        if value.whole:
            record["whole"] = self.ids([value.whole])[0]
        if value.alarm:
            record.update(alarm=value.alarm, findings=[printable(x, 1000) for x in value.findings])
        return record

    def _elements(self, elements: np.ndarray | None, value: Value) -> object:
        """A few numbers in full, or else a record that `_describe_all` is to fill."""
        if elements is None:
            return None
        if math.prod(value.shape) <= FEW_ELEMENTS:
            return _packed(elements.astype("<c16" if value.is_complex else "<f8", copy=False))
        record: Record = {}
        self._large[elements.size].append((abs(elements) if value.is_complex else elements, record))
        return record

    def _kind(self, value: Value) -> int:
        settings = settings_text(value.settings) if value.settings else ""
        inputs = [x.number if x.is_literal else (x.shape, x.is_constant) for x in value.inputs]
        name = None if value.name is None else printable(value.name, 2 * LONGEST_NAME)
        key = (
            *(value.definition, value.op and value.index, value.whole is None, settings, name),
            *(value.shape, value.dtype, value.uses, value.non_finite, value.spoils),
            *(value.is_constant, value.is_parameter, value.is_hooked, *inputs),
        )
        if (known := self._kind_ids.get(key)) is not None:
            return known
        kind: Record = {
            "name": name,
            "shape": list(map(int, value.shape)),
            "dtype": "" if value.dtype is None else str(value.dtype),
            "precision": value.precision,
            "uses": value.uses,
            "nonFinite": value.non_finite,
            "spoils": value.spoils,
            "isScalar": value.is_scalar,
            "isComplex": value.is_complex,
            "isTuple": value.is_tuple,
            "isConstant": value.is_constant,
            "isParameter": value.is_parameter,
            "isHooked": value.is_hooked,
            "index": value.index,
            "outputName": labels.output_name(value),
        }
        if op := value.op:
            kind |= {"op": printable(op.name), "symbol": op.symbol, "outputs": op.outputs}
        if op and value.whole is None:
            self._traced += 1
            kind |= {
                "title": printable(labels.op_text([value]), 2 * LONGEST_NAME),
                "isSubscript": op.is_subscript,
                "settings": settings,
                "meaning": op.formula,
                "rule": op.gradient,
                "letters": input_letters(value),
                "formulas": formulas_of(value) if self._traced <= MOST_FORMULAS else (),
            }
        self._kinds.append(
            {
                key: item
                for key, item in kind.items()
                if item not in (None, "") and item is not False
            }
        )
        return self._kind_ids.setdefault(key, len(self._kinds) - 1)


def _shares(value: Value) -> list[float | None]:
    """Without those that are all of an input's gradient, which its own row has."""
    return [
        None if source.uses == 1 and share == source.grad and not source.is_hooked else share
        for source, share in zip(value.inputs, value.shares, strict=True)
    ]


def _packed(array: np.ndarray) -> str:
    """Floats take far longer to write as decimals, and twice the room."""
    return base64.b64encode(array.tobytes()).decode()


@np.errstate(all="ignore")
def _describe_all(arrays: list[tuple[np.ndarray, Record]]) -> None:
    """Pack each array's range and count of zeros, and a byte of each element for a heat map."""
    numbers = np.array([elements for elements, _ in arrays], float)
    is_bad = ~np.isfinite(numbers)
    numbers[is_bad] = np.nan
    low, high = (extreme.reduce(numbers, 1, keepdims=True) for extreme in (np.fmin, np.fmax))
    # Halves, as the whole range may overflow.
    half = np.where(high / 2 > low / 2, high / 2 - low / 2, np.inf)
    levels = np.rint((numbers / 2 - low / 2) / half * (2 * LEVELS) - LEVELS).astype(np.int8)
    levels[is_bad] = -128
    heads = np.hstack([low, high, (numbers == 0).sum(1, keepdims=True)]).astype("<f8")
    for (_, record), row in zip(arrays, np.hstack([heads.view(np.int8), levels]), strict=True):
        record["packed"] = _packed(row)
