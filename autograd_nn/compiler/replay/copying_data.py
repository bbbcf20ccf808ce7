"""A sandbox's copies of arrays, Tensors, containers and plain objects."""

from __future__ import annotations

import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from autograd_nn.compiler.replay.given import layout_of
from autograd_nn.compiler.replay.purity import has_plain_state, is_atom, is_ours
from autograd_nn.compiler.replay.sandbox import MISSING, Place, Sandbox, contents, is_tripwire
from autograd_nn.compiler.replay.script import Stale
from autograd_nn.compiler.replay.tensors import is_sole
from autograd_nn.compiler.replay.tripwire import tripwire
from autograd_nn.core import Tensor, value_of
from autograd_nn.core.arrays import StandIn

MAPPINGS = (dict, OrderedDict, defaultdict)
SEQUENCES = (list, set, deque)
_LONGEST = 2000  # items of a container. To check more in every call would cost too much.


def same_items(found: Collection[object], saved: list[object]) -> bool:
    return len(found) == len(saved) and all(map(operator.is_, found, saved))


def copy_array(box: Sandbox, value: np.ndarray, place: Place) -> Any:
    """Its values are an input of the script, so an edit between calls needs no new one."""
    script, c = box.script, box.script.constant
    if type(value) is not np.ndarray or value.dtype.hasobject:
        return box.tripwire(value, place)
    if id(value) in box.live_arrays:
        name = script.load(place.code, place.changed)
        stale = Stale(f"{place.path} has changed, or somebody else holds it")
        script.check(is_sole(script, name, value), stale)
        box.fixed.add(id(value))
    else:
        name = box.by_kind(value, place)
        stale = Stale(f"{place.path} has another shape, dtype or layout")
        script.check(f"{c(layout_of)}({name}) == {c(layout_of(value))}", stale)
    return box.note(value, box.given(value, name), name)


def copy_tensor(box: Sandbox, value: Tensor, place: Place, is_grad: bool = False) -> Any:
    if not is_ours(type(value).__module__) or isinstance(value_of(value), StandIn):
        return box.tripwire(value, place)
    if not value.is_leaf:
        return box.tripwire(value, place, "has a graph behind it")
    if is_grad:
        name = box.script.load(place.code, place.changed)
    elif value.requires_grad and not place.is_argument:
        name = box.by_identity(value, place)
    else:
        name = box.by_kind(value, place)
    entry = box.tensors.add(value, name, place.path, is_grad)
    box.note(value, entry.copy, name)
    if value.node and value.node.hooks:
        at = Place(f"{name}.node.hooks", f"the hooks of {place.path}")
        entry.copy.node.hooks = box.copy(value.node.hooks, at)
    elif value.node:
        box.snapshot(f"the hooks of {place.path}", lambda: [*getattr(entry.copy.node, "hooks", ())])
    if (grad := value.grad) is not None:
        at = Place(f"{name}.grad", f"{place.path}.grad")
        entry.grad = (
            box.copy(grad, at) if id(grad) in box.copies else copy_tensor(box, grad, at, True)
        )
        entry.copy.node.grad = entry.grad
    return entry.copy


def copy_tuple(box: Sandbox, value: tuple, place: Place) -> Any:
    kind = _class_of(box, value)
    if is_tripwire(kind) or hasattr(value, "__dict__") or len(value) > _LONGEST:
        return box.tripwire(value, place)
    name = box.by_kind(value, place, is_distinct=False)
    box.script.check(f"len({name}) == {len(value)}", place.changed)
    labels = [f".{field}" for field in getattr(value, "_fields", ())]
    labels = labels or [f"[{i}]" for i in range(len(value))]
    items = [box.copy(x, place.at(f"{name}[{i}]", labels[i])) for i, x in enumerate(value)]
    return box.note(value, tuple.__new__(kind, items), name)


def copy_sequence(box: Sandbox, value: Any, place: Place) -> Any:
    kind, c = type(value), box.script.constant
    if kind not in SEQUENCES or len(value) > _LONGEST:
        return box.tripwire(value, place)
    are_atoms = is_atom(tuple(value))
    if kind is set and not (are_atoms and list(value.copy()) == list(value)):
        return box.tripwire(value, place)  # Its copy might have another order.
    name = box.by_place(value, place)
    copy = box.note(value, value.copy(), name)
    if kind is set or (are_atoms and len(value) > 8):
        box.script.check(f"{c(same_items)}({name}, {c(list(value))})", place.changed)
    else:
        box.script.check(f"len({name}) == {len(value)}", place.changed)
        for i, item in enumerate(value):
            copy[i] = box.copy(item, place.at(f"{name}[{i}]", f"[{i}]"))
    if kind is deque:
        box.copy(value.maxlen, place.at(f"{name}.maxlen", ".maxlen"))
    box.snapshot(place.path, lambda: list(copy))
    return copy


def copy_mapping(box: Sandbox, value: Any, place: Place, attributes: dict | None = None) -> Any:
    """With `attributes` it is the dict of an object, and those take the place of its own."""
    kind, c = type(value), box.script.constant
    if kind not in MAPPINGS or len(value) > _LONGEST or not all(map(_is_plain_key, value)):
        return box.tripwire(value, place)
    name, keys = box.by_place(value, place), list(value)
    copy = box.note(value, kind(), name)
    if kind is defaultdict:
        at = place.at(f"{name}.default_factory", ".default_factory")
        copy.default_factory = box.copy(value.default_factory, at)
    if not all(type(key) is str for key in keys):
        box.script.check(f"{c(same_items)}({name}, {c(keys)})", place.changed)
    elif attributes is None:
        box.script.check(f"[*{name}] == {c(keys)}", place.changed)
    else:
        box.attribute_names[name] = keys
    for key, item in value.items():
        label = f".{key}" if attributes is not None else f"[{key!r}]" if is_atom(key) else "[…]"
        at, own = place.at(f"{name}[{c(key)}]", label), box.copy_fixed(key, place.path)
        if type(key) is str and (id(value), key) in box.live_keys:
            copy[own] = box.live[id(copy), key] = _live(box, item, at)
        else:
            copy[own] = box.copy(item, at)
    copy.update(attributes or {})

    def read() -> list[object]:
        others = [x for key, x in copy.items() if box.live.get((id(copy), key), MISSING) is not x]
        return [*copy, *others]

    box.snapshot(place.path, read)
    return copy


def _is_plain_key(key: object) -> bool:
    """Whether its copy is sure to be found again under its hash."""
    if type(key) is Tensor or is_ours(type(key).__module__):
        return type(key).__hash__ is object.__hash__ and getattr(key, "is_leaf", True)
    return is_atom(key) or (isinstance(key, type) and is_ours(key.__module__))


def _live(box: Sandbox, value: object, place: Place) -> Any:
    """An entry that an optimizer reads afresh in each call. It needs no guard."""
    if type(value) in (int, float):
        return box.given(value, box.script.load(place.code, place.changed))
    return tripwire(value, lambda: box.script.doubt(f"it reads {place.path}"))


def copy_object(box: Sandbox, value: Any, place: Place) -> Any:
    real, c = type(value), box.script.constant
    slots = [x for base in real.__mro__ for x in vars(base).values() if _is_slot(x)]
    if not has_plain_state(real) or is_tripwire(kind := _class_of(box, value)):
        return box.tripwire(value, place)
    if any(_read(slot, value) is MISSING for slot in slots):
        return box.tripwire(value, place)
    # A dataclass is a mere container. Any other argument, such as a model, is here to stay.
    place = place._replace(is_argument=place.is_argument and hasattr(real, "__dataclass_fields__"))
    name = box.by_place(value, place)
    copy = box.note(value, (kind if kind is SimpleNamespace else object).__new__(kind), name)
    if not place.is_argument:
        box.script.check(f"type({name}) is {c(real)}", place.changed)
    if live_entries := _said_by_library(real, "_live_entries"):
        for entries, key in live_entries(value):
            box.live_keys.add((id(entries), key))
            box.live_arrays.update(map(id, entries.values()))
    if real.__dictoffset__:
        _copy_attributes(box, value, copy, place.at(name, ""))
    twins = [vars(box.copy_fixed(slot.__objclass__, ""))[slot.__name__] for slot in slots]
    for slot, twin in zip(slots, twins, strict=True):
        at = place.at(f"{c(slot)}.__get__({name})", f".{slot.__name__}")
        twin.__set__(copy, box.copy(slot.__get__(value), at))
    box.snapshot(place.path, lambda: [type(copy), *[_read(twin, copy) for twin in twins]])
    return copy


def _copy_attributes(box: Sandbox, value: object, copy: object, place: Place) -> None:
    real, at = _dict_of(value), place.at(f"{place.code}.__dict__", "")
    own = _set_by_context(box, value, place)
    attributes = box.copy(real, at) if id(real) in box.copies else copy_mapping(box, real, at, own)
    if is_tripwire(attributes):
        box.script.doubt(f"the attributes of {place.path} cannot be watched", place.path, False)
    if type(copy) is SimpleNamespace:
        vars(copy).update(attributes)
        box.snapshot(place.path, lambda: contents(vars(copy)))
    else:
        object.__setattr__(copy, "__dict__", attributes)
        box.snapshot(place.path, lambda: [_dict_of(copy)])


def _set_by_context(box: Sandbox, value: object, place: Place) -> dict[str, object]:
    """The attribute that a context variable may set for this thread, as it does a module's mode."""
    variable, attribute = _said_by_library(type(value), "_set_by_context") or (None, "")
    at = place.at(f"{place.code}.{attribute}", f".{attribute}")
    if variable is not None and variable.get() is not None:
        return {attribute: box.copy(getattr(value, attribute), at)}
    if variable is not None and id(variable) not in box.fixed:
        name = box.by_identity(variable, Place(box.script.constant(variable), ""))
        box.script.check(f"{name}.get() is None", at.differs)
    return {}


def _class_of(box: Sandbox, value: object) -> Any:
    return box.copy_fixed(type(value), type(value).__name__)


def _said_by_library(kind: type, name: str) -> Any:
    found = [vars(base).get(name) for base in kind.__mro__ if is_ours(base.__module__)]
    return next(filter(None, found), None)


def _dict_of(value: object) -> dict[str, object]:
    return object.__getattribute__(value, "__dict__")


def _is_slot(member: Any) -> bool:
    return type(member) is MemberDescriptorType and member.__name__ != "__dict__"


def _read(slot: Any, owner: object) -> object:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return MISSING
