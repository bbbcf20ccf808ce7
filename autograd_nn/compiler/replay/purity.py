"""What a rehearsal may share with the real program: all that has no state and no effects."""

from __future__ import annotations

import abc
import builtins
import collections
import dataclasses
import functools
import itertools
import math
import operator
import sys
import sysconfig
import types
import typing
from enum import Enum, EnumType
from typing import Any

import numpy as np

from autograd_nn.core import Op
from autograd_nn.switch import Switch

_ATOMS = {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range}

_BUILTINS = """
    abs all any bool bytes callable classmethod complex delattr dict divmod enumerate filter float
    format frozenset getattr hasattr int isinstance issubclass iter len list map max min next object
    pow property range repr reversed round set setattr slice sorted staticmethod str sum super tuple
    vars zip
"""
# NumPy's ufuncs, and the functions that take part in its dispatch, are pure as well, but for a few.
_NUMPY = """
    arange array asanyarray asarray ascontiguousarray asfortranarray bartlett blackman
    broadcast_shapes c_ diag_indices dtype empty errstate eye finfo fromfunction fromiter full
    hamming hanning identity iinfo index_exp indices isscalar issubdtype kaiser mgrid ndarray
    ndenumerate ndindex ogrid ones promote_types r_ s_ tri tril_indices triu_indices zeros
"""
_IMPURE_IN_NUMPY = "save savetxt savez savez_compressed array2string array_repr array_str"
_PURE = {
    *[getattr(builtins, name) for name in _BUILTINS.split()],
    *[getattr(np, name) for name in _NUMPY.split()],
    *[x for m in (math, itertools) for name, x in vars(m).items() if name[0] != "_"],
    *[getattr(operator, name) for name in operator.__all__],
    *[functools.partial, functools.reduce, abc.ABC, types.SimpleNamespace, np.linalg.LinAlgError],
    *[collections.deque, collections.defaultdict, collections.OrderedDict, tuple.__new__],
    *[object.__new__, dataclasses.replace, dataclasses.is_dataclass, typing.cast],
} - {operator.attrgetter, operator.methodcaller}
_PURE_IDS = frozenset(map(id, _PURE))
_FIELD_OF_A_TUPLE = type(vars(collections.namedtuple("Pair", "a b"))["a"])

# The rest of this library reads or writes files, draws figures, or draws random numbers unseen.
_PARTS = """
    core ops nn optim transforms tracing tree switch sklearn.losses
    scipy.drop_in scipy.special scipy.stats
    training.step training.feeding training.measuring training.parallel training.inference
"""
_PURE_PARTS = tuple(f"autograd_nn.{part}" for part in _PARTS.split())
# These are written in Python and keep no state, so they can be followed like the user's own code.
_FOLLOWED = ("argparse", "collections", "contextlib")
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
# Code that names one of these could get out of the sandbox, or write a file.
WAYS_OUT = frozenset(
    {"__builtins__", "__closure__", "__globals__", "__subclasses__", "__traceback__"}
    | {"ctypes", "dump", "f_back", "gi_frame", "tofile"}
)


def is_atom(value: Any) -> bool:
    """Whether it is immutable through and through."""
    kind = type(value)
    if kind in _ATOMS or issubclass(kind, np.number | np.bool_ | np.dtype):
        return True
    if kind is slice:
        return is_atom((value.start, value.stop, value.step))
    if issubclass(kind, Enum):
        members = vars(kind) | vars(value)
        has_more = any(name[0] != "_" and type(x) is not kind for name, x in members.items())
        return not has_more and is_atom(value.value)
    return kind in (tuple, frozenset) and all(map(is_atom, value))


def is_pure(value: Any) -> bool:
    """Whether it is a function, class or op from outside the user's code that can be shared."""
    kind = type(value)
    if id(value) in _PURE_IDS or kind in (Switch, _FIELD_OF_A_TUPLE):
        return True
    if kind is EnumType:
        return all(map(is_atom, value))
    if kind is types.BuiltinMethodType and type(value.__self__) is np.ufunc:
        return is_pure(value.__self__)
    if kind is np.ufunc:
        return not all("O" in signature for signature in value.types)  # as from np.frompyfunc
    if kind is type(np.sum):
        return value.__name__ not in _IMPURE_IN_NUMPY.split()
    if kind is Op:
        return value.is_builtin
    if kind is type and issubclass(value, np.generic | BaseException):
        return value.__module__ in ("numpy", "builtins")
    return kind in (types.MethodDescriptorType, types.WrapperDescriptorType) and is_pure(
        value.__objclass__
    )


def has_plain_state(kind: type, *others: type) -> bool:
    """Whether all the state of its instances is in their attributes, or in one of `others`."""
    is_heap_type, is_immutable = 1 << 9, 1 << 8
    return kind is types.SimpleNamespace or all(
        x is object or x in others or x.__flags__ & (is_heap_type | is_immutable) == is_heap_type
        for x in kind.__mro__
    )


def is_patch(member: Any) -> bool:
    """Whether a member of the library's class or module is code that somebody has put there."""
    if type(member) is types.FunctionType:
        package = member.__globals__.get("__name__", "").partition(".")[0]
        is_helper = package in sys.stdlib_module_names or package.startswith("namedtuple_")
        return not (is_helper or package in ("autograd_nn", "numpy"))
    if type(member) is functools.partial:
        return is_patch(member.func)
    return type(member) is types.MethodType or type(member).__module__ == "unittest.mock"


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "autograd_nn"


def is_pure_part(module: str) -> bool:
    return module.startswith(_PURE_PARTS)


def can_follow(module: str) -> bool:
    """Whether a module's functions and classes are worth copying. Other libraries' are not."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return module in _FOLLOWED
    file = getattr(sys.modules.get(module), "__file__", None)
    return not (isinstance(file, str) and file.startswith(_INSTALLED)) or _builds_on_us(package)


@functools.lru_cache(maxsize=256)
def _builds_on_us(package: str) -> bool:
    parts = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == package]
    return any(
        is_ours(x.__name__ if type(x) is types.ModuleType else x.__module__ or "")
        for part in parts
        for x in list(vars(part).values())
        if type(x) in (types.ModuleType, types.FunctionType, type)
    )
