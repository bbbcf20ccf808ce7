"""Whether reading a data set may touch something that the training step can touch too.

The search starts from the data set's methods, and follows the names that their code has into
globals, attributes, modules and other functions. A false alarm costs only speed.
"""

from __future__ import annotations

import dis
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from autograd_nn.core import Tensor
from autograd_nn.tracing.generators import Generator, names_in
from autograd_nn.tracing.source import is_installed

# The code of these draws only where its name says so, and is too large to search.
_KNOWN = sys.stdlib_module_names | {"autograd_nn", "numpy", "pandas", "PIL", "scipy", "torch"}
_DRAWING_FUNCTIONS = re.compile(r"rand.*|.*dropout.*|normal|bernoulli|multinomial|poisson|.*seed")
_DRAWING_METHODS = re.compile(
    r"r?sample|rvs|bernoulli_?|multinomial|.*(normal|uniform|random|exponential|geometric|cauchy)_"
)
_CALLED_UNNAMED = frozenset({"__getitem__", "__getattr__", "__call__", "__wrapped__", "forward"})
_HANDLES = ("close", "read", "execute")
_LOOKED_AT = 64  # A longer container holds samples, which are alike.
_PLAIN = (str, bytes, int, float, type(None), np.ndarray, np.generic)


def shares_state(*roots: object) -> bool:
    """Whether calling or indexing them may use a random generator, an open file or a weight.

    The library's generator does not count, as each batch has a stream of its own.
    """
    found, seen, names = list(roots), set(map(id, roots)), set(_CALLED_UNNAMED)
    count = None
    while count != len(names):  # A new name may open an attribute of what was found before.
        count = len(names)
        for item in found:
            if _is_shared(item, names):
                return True
            for near in _near(item, names):
                if id(near) not in seen and not issubclass(type(near), _PLAIN):
                    seen.add(id(near))
                    found.append(near)
    return False


def _is_shared(item: object, names: set[str]) -> bool:
    kind = type(item)
    if isinstance(item, Tensor):
        return item.requires_grad
    if isinstance(item, Generator | Iterator):
        return True
    maker = item if isinstance(item, FunctionType | BuiltinFunctionType | type) else kind
    package = item.__name__ if isinstance(item, ModuleType) else _package_of(maker)
    if package == "torch" and _DRAWING_FUNCTIONS.fullmatch(maker.__name__.lower()):
        return True
    if package in ("torch", "pandas", "scipy") and any(map(_DRAWING_METHODS.fullmatch, names)):
        return True
    # A method of the user's own with such a name is searched instead.
    return any(
        not isinstance(method := getattr(kind, name), FunctionType)
        or is_installed(method.__code__.co_filename)
        for name in _HANDLES
        if hasattr(kind, name)
    )


def _near(item: object, names: set[str]) -> Iterable[object]:
    """What it leads to. A function adds the names in its code to `names`."""
    if isinstance(item, FunctionType):
        near: list[object] = [item.__closure__, item.__defaults__, item.__kwdefaults__]
        if _package_of(item) not in _KNOWN:
            names.update(names_in(item.__code__))
            near += [_named(path, item.__globals__) for path in _paths(item.__code__)]
        return near
    if isinstance(item, MethodType | BuiltinFunctionType):
        return item.__self__, getattr(item, "__func__", None)
    if isinstance(item, partial):
        return item.func, item.args, item.keywords
    if isinstance(item, ModuleType):
        return [vars(item).get(name) for name in names if item is not sys]
    if isinstance(item, type):
        bases = [base for base in item.__mro__ if _package_of(base) not in _KNOWN]
        return [vars(base).get(name) for base in bases for name in names]
    kind, space = type(item), getattr(item, "__dict__", {})
    if _package_of(kind) in ("autograd_nn", "torch"):  # Their wrappers use all that they hold.
        near = [*space.values()]
    else:
        near = [space.get(name) for name in names]
    slots = names.intersection(getattr(kind, "__slots__", ()))
    near += [getattr(item, name, None) for name in slots]
    if isinstance(item, dict | list | tuple | deque):
        near += islice(item.values() if isinstance(item, dict) else item, _LOOKED_AT)
    elif isinstance(item, CellType | staticmethod | classmethod | property):
        with suppress(ValueError):  # The cell is empty.
            near += [getattr(item, name, None) for name in ("cell_contents", "__func__", "fget")]
    return [kind, *near]


@lru_cache(maxsize=1024)
def _paths(code: CodeType) -> list[list[str]]:
    """Each global that it reads, with the attributes after it. An import starts with ""."""
    paths = [path for x in code.co_consts if isinstance(x, CodeType) for path in _paths(x)]
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "IMPORT_NAME"):
            paths.append(path := [""] * (step.opname == "IMPORT_NAME") + [step.argval])
        elif step.opname != "EXTENDED_ARG":
            path = []
    return paths


def _named(path: list[str], space: dict[str, object]) -> object:
    """The first thing along it that is no module, so `np.zeros` does not lead to `np.random`."""
    found: object = None
    for name in path:
        found = space.get(name)
        if name and not isinstance(found, ModuleType):
            break
        space = vars(found) if name else dict(sys.modules)
    return found


def _package_of(item: object) -> str:
    return str(getattr(item, "__module__", "")).partition(".")[0]
