"""What a stand-in for an array does with an attribute that it has no answer of its own to."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import numpy as np

# A last base class, which reads each from `self._array`. It has a property for each, as a class
# with `__getattr__` reads even its own slots several times more slowly.
ArrayAttributes: Any = type(
    "ArrayAttributes",
    (),
    {name: property(attrgetter(f"_array.{name}")) for name in dir(np.ndarray) if name[0] != "_"}
    | {"__slots__": ()},
)
