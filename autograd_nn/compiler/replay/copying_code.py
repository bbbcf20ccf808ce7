"""A sandbox's copies of functions, classes and modules. The library's own are shared.

Globals and the attributes of modules are copied when they are read, so one that is only there
needs no guard.
"""

from __future__ import annotations

import abc
import builtins
import functools
import gc
import sys
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from autograd_nn.compiler.replay import purity
from autograd_nn.compiler.replay.copying_data import MAPPINGS, SEQUENCES
from autograd_nn.compiler.replay.given import is_given
from autograd_nn.compiler.replay.purity import is_atom, is_ours, is_pure, is_pure_part
from autograd_nn.compiler.replay.sandbox import MISSING, Place, Sandbox, contents, is_tripwire
from autograd_nn.compiler.replay.script import Stale
from autograd_nn.compiler.replay.tripwire import Globals, trip
from autograd_nn.core import Tensor
from autograd_nn.tracing.generators import names_in

# What a class makes for itself, must not pass on to a copy, or has no use for when it runs.
_LEFT_OUT = frozenset(
    {"__dict__", "__weakref__", "__slots__", "__del__", "__doc__", "__module__", "_abc_impl"}
    | {"__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__"}
    | {"__init_subclass__", "__firstlineno__", "__static_attributes__", "__slotnames__"}
)
_DESCRIPTIONS = ("__dataclass_fields__", "__dataclass_params__")  # shared with the copy
_SLOTS = (MemberDescriptorType, GetSetDescriptorType)
# Each of these is a fixed tuple of other things.
WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def copy_function(box: Sandbox, value: Any, place: Place) -> Any:
    module, cells = value.__globals__.get("__name__", ""), value.__closure__ or ()
    if module == "autograd_nn.compiler.function" and "__uncompiled__" in vars(value):
        copy = box.copy_fixed(value.__uncompiled__, place.path)  # Inside another, it is just that.
        box.copies[id(value)] = copy, box.by_identity(value, place)
        return copy
    if is_ours(module):
        can_follow = is_pure_part(module)
    else:
        has_way_out = not purity.WAYS_OUT.isdisjoint(names_in(value.__code__))
        can_follow = purity.can_follow(module) and not has_way_out
    if not can_follow or any(_held_by(cell) is MISSING for cell in cells):
        return box.tripwire(value, place)
    name = box.by_identity(value, place)
    if is_ours(module) and all(_is_shared(cell.cell_contents) for cell in cells):
        return box.note(value, value, name)

    c, fresh = box.script.constant, {id(cell) for cell in cells} - box.copies.keys()
    own = [box.note(x, CellType(), c(x)) if id(x) in fresh else box.copies[id(x)][0] for x in cells]
    space = value.__globals__ if is_ours(module) else _globals(box, value)
    copy = box.note(value, FunctionType(value.__code__, space, value.__name__, None, (*own,)), name)
    for variable, cell, twin in zip(value.__code__.co_freevars, cells, own, strict=True):
        if id(cell) in fresh:
            twin.cell_contents = box.copy(
                cell.cell_contents, Place(f"{c(cell)}.cell_contents", variable)
            )
            box.snapshot(variable, lambda twin=twin: [_held_by(twin)])  # type: ignore[misc]
    for part in ("__defaults__", "__kwdefaults__", "__dict__")[: 3 if vars(value) else 2]:
        at = Place(f"{name}.{part}", f"{value.__name__}.{part}")
        setattr(copy, part, box.copy(getattr(value, part), at))
    same = f"{name}.__code__ is {c(value.__code__)}" + f" and not {name}.__dict__" * (
        not vars(value)
    )
    box.script.check(same, place.differs)
    box.snapshot(
        value.__name__,
        lambda: [copy.__code__, copy.__defaults__, copy.__kwdefaults__, *contents(vars(copy))],
    )
    return copy


def _held_by(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _is_shared(x: Any) -> bool:
    """Whether what one of the library's functions has closed over is nothing of the user's."""
    is_own = type(x) is FunctionType and is_ours(x.__globals__.get("__name__", ""))
    return (is_own and not x.__closure__) or is_atom(x) or is_pure(x)


def _globals(box: Sandbox, function: Any) -> Globals:
    real, fallback, c = function.__globals__, function.__builtins__, box.script.constant
    if -id(real) in box.copies:  # The id itself is for the dict as a container.
        return box.copies[-id(real)][0]
    fetched: dict[str, object] = {}

    def fetch(name: str) -> object:
        if name not in real:
            box.script.check(f"{c(name)} not in {c(real)}", Stale(f"{name} has changed"))
        if name not in (space := real if name in real else fallback):
            box.script.doubt(f"{name} is not defined")
        return fetched.setdefault(
            name, box.copy(space[name], Place(f"{c(space)}[{c(name)}]", name))
        )

    def load(name: str, *args: Any) -> object:
        if type(args[2]) is not list:  # It is a list if C code asks, for a purpose of its own.
            box.script.doubt(f"it imports {name}")
        return builtins.__import__(name, *args)

    def stored() -> list[str]:
        names = sorted(name for name in {*copy, *fetched} if not name.startswith("__"))
        return [name for name in names if copy.get(name, MISSING) is not fetched.get(name, copy)]

    copy = Globals(fetch, __builtins__=Globals(fetch, __import__=load))
    box.copies[-id(real)] = copy, ""
    box.snapshot(lambda: ", ".join(stored()), stored)
    return copy


def copy_class(box: Sandbox, value: Any, place: Place) -> Any:
    if value is type:
        return box.note(value, _type_of, box.by_identity(value, place))
    if is_ours(value.__module__) and "<locals>" not in value.__qualname__:
        if is_pure_part(value.__module__) and all(_is_unpatched(box, x) for x in value.__mro__):
            return box.note(value, value, box.by_identity(value, place))
        return box.tripwire(value, place)
    can_follow = is_ours(value.__module__) or purity.can_follow(value.__module__)
    if not (
        can_follow and type(value) in (type, abc.ABCMeta) and purity.has_plain_state(value, tuple)
    ):
        return box.tripwire(value, place)
    members = {key: x for key, x in vars(value).items() if key not in _LEFT_OUT}
    bases = tuple([box.copy_fixed(base, base.__name__) for base in value.__bases__])
    if any(map(is_tripwire, bases)) or any(map(_is_opaque, members.values())):
        return box.tripwire(value, place)

    c, name = box.script.constant, box.by_identity(value, place)
    head = {key: vars(value)[key] for key in ("__slots__", "__module__") if key in vars(value)}
    copy = box.note(value, type(value)(value.__name__, bases, head), name)
    copy.__qualname__, space = value.__qualname__, c(vars(value))
    same = f"{name}.__mro__ is {c(value.__mro__)} and [*{space}] == {c([*vars(value)])}"
    box.script.check(same, Stale(f"{value.__name__} has changed"))

    def fill() -> None:
        for key, member in members.items():
            if type(member) not in _SLOTS:
                at = Place(f"{space}[{c(key)}]", f"{value.__name__}.{key}")
                setattr(copy, key, member if key in _DESCRIPTIONS else box.copy(member, at))
        box.snapshot(value.__name__, lambda: contents(vars(copy)))

    box.later.append(fill)  # Its methods may well lead back to its subclasses.
    return copy


def _type_of(x: Any) -> type:
    if is_tripwire(x):
        trip(x)
    return x.__class__ if is_given(x) or type(x).__name__ == "module" else type(x)


def _is_opaque(member: object) -> bool:
    """Whether it is a descriptor of an unknown kind, which has a say in every assignment."""
    is_known = type(member) in (property, *_SLOTS) or is_pure(member)
    return hasattr(type(member), "__set__") and not is_known


def _is_unpatched(box: Sandbox, kind: type) -> bool:
    """Of a layer or an optimizer of the library, and of the modules that its methods call."""
    is_public = kind.__module__.startswith(("autograd_nn.nn", "autograd_nn.optim"))
    if not is_public or issubclass(kind, Tensor | tuple):
        return True
    named = vars(sys.modules[kind.__module__]).values()
    spaces = [vars(x) for x in named if type(x) is ModuleType and is_ours(x.__name__)]
    for space in [*gc.get_referents(vars(kind)), *spaces]:
        if id(space) not in box.library and any(map(purity.is_patch, space.values())):
            return False
        box.library[id(space)] = space
    return True


def copy_module(box: Sandbox, value: ModuleType, place: Place) -> Any:
    if type(value) is not ModuleType:
        return box.tripwire(value, place)
    script, c, space = box.script, box.script.constant, vars(value)
    is_lazy = value.__name__.partition(".")[0] in ("autograd_nn", "numpy")
    known: dict[str, object] = {"__class__": ModuleType}

    def fetch(_: object, name: str) -> object:
        if name not in known:
            if name.startswith("__") or not (
                name in space or is_lazy or "__getattr__" not in space
            ):
                script.doubt(f"it uses {place.path}.{name}")
            found = getattr(value, name, MISSING)
            at = Place(
                f"{c(space)}[{c(name)}]" if name in space else c(found), f"{place.path}.{name}"
            )
            if name not in space:
                script.check(f"{c(name)} not in {c(space)}", at.differs)
            known[name] = found if found is MISSING else box.copy(found, at)
        if known[name] is MISSING:
            raise AttributeError(name)
        return known[name]

    def store(_: object, name: str, *new: object) -> None:
        script.doubt(f"it changes {place.path}.{name}")

    methods = {"__getattribute__": fetch, "__setattr__": store, "__delattr__": store}
    return box.note(value, type("module", (), methods)(), box.by_identity(value, place))


def copy_wrapper(box: Sandbox, value: Any, place: Place) -> Any:
    kind: Any = type(value)
    is_opaque = kind is BuiltinMethodType and type(value.__self__) not in (*MAPPINGS, *SEQUENCES)
    if kind not in WRAPPERS or is_opaque or (kind is functools.partial and vars(value)):
        return box.tripwire(value, place)
    parts = [box.copy_fixed(getattr(value, part), place.path) for part in WRAPPERS[kind]]
    if kind is BuiltinMethodType and is_tripwire(parts[0]):
        return box.tripwire(value, place)
    if is_tripwire(parts[0]):  # A wrapper would ask it for its name at once.
        parts[0] = functools.partial(trip, parts[0])
    if kind is BuiltinMethodType:
        copy = getattr(parts[0], value.__name__)
    elif kind is functools.partial:
        copy = kind(parts[0], *parts[1], **parts[2])
        box.snapshot(place.path, lambda: [*contents(copy.keywords), *vars(copy)])
    else:
        copy = kind(*parts)
    return box.note(value, copy, box.by_identity(value, place))
