"""Functions reach state in every way that Python has. Once they have settled, it changes."""

import collections
import contextlib
import contextvars
import dataclasses
import enum
import functools
import itertools
import operator
import os
import random
import sys
import threading
import time
import types
import warnings
import weakref
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.inside import has_replayed

X = ag.Tensor([1.0, -2.0, 3.0])
SETTLED = 5  # calls

# A link takes a value, and gives an object that holds it, a function that gets it from that object,
# and one that puts another value in its place. The watchable ones let a function be replayed.
WATCHABLE, OPAQUE = {}, {}


@dataclasses.dataclass
class Data:
    value: object


def link(group):
    return lambda make: group.setdefault(make.__name__, make)


def item(holder, key):
    return holder, lambda held: held[key], functools.partial(operator.setitem, holder, key)


def attribute(holder, value):
    holder.value = value
    return holder, lambda held: held.value, functools.partial(setattr, holder, "value")


def module_with(source, **names):
    module = types.ModuleType("users_module")
    exec(source, vars(module))
    vars(module).update(names)
    return module


for name, make in {
    "list": lambda value: item([0, value], 1),
    "dict": lambda value: item({"a": 0, "b": value}, "b"),
    "dict by number": lambda value: item({1: value}, 1),
    "OrderedDict": lambda value: item(collections.OrderedDict(b=value), "b"),
    "defaultdict": lambda value: item(collections.defaultdict(list, b=value), "b"),
    "deque": lambda value: item(collections.deque([value]), 0),
    "namespace": lambda value: attribute(types.SimpleNamespace(), value),
    "object": lambda value: attribute(type("Plain", (), {})(), value),
    "slots": lambda value: attribute(type("Slots", (), {"__slots__": ("value",)})(), value),
    "dataclass": lambda value: attribute(Data(0), value),
    "layer": lambda value: attribute(nn.Identity(), value),
    "module": lambda value: attribute(types.ModuleType("settings"), value),
    "function": lambda value: attribute(lambda: None, value),
}.items():
    WATCHABLE[name] = make

for name, make in {
    "thread-local": lambda value: attribute(threading.local(), value),
    "dict subclass": lambda value: item(type("Table", (dict,), {})(b=value), "b"),
    "long list": lambda value: item([value] * 5000, 77),
    "exception": lambda value: attribute(ValueError(), value),
}.items():
    OPAQUE[name] = make


@link(WATCHABLE)
def inherited(value):
    base = type("Base", (), {"values": [value]})
    holder = type("Child", (base,), {})()
    return holder, lambda held: held.values[0], lambda new: setattr(base, "values", [new])


@link(WATCHABLE)
def shadowed(value):
    holder = type("Base", (), {"values": [value]})()
    return holder, lambda held: held.values[0], lambda new: setattr(holder, "values", [new])


@link(WATCHABLE)
def another_class(value):
    def kind(held):
        return type("Kind", (), {"get": property(lambda self: held)})

    holder = kind(value)()
    return holder, lambda held: held.get, lambda new: setattr(holder, "__class__", kind(new))


@link(WATCHABLE)
def method(value):
    class Base:
        def get(self):
            return value

    class Child(Base):
        def get(self):
            return super().get()

    return Child().get, lambda held: held(), lambda new: setattr(Base, "get", lambda self: new)


@link(WATCHABLE)
def closure(value):
    def put(new):
        nonlocal value
        value = new

    return lambda: value, lambda held: held(), put


@link(WATCHABLE)
def global_in_a_comprehension(value):
    module = module_with("def get(): return [value for _ in range(1)][0]", value=value)
    return module.get, lambda held: held(), functools.partial(setattr, module, "value")


@link(WATCHABLE)
def global_that_hides_a_builtin(value):
    module = module_with("def get(): return min(values)", values=[value])
    return module.get, lambda held: held(), lambda new: setattr(module, "min", lambda _: new)


@link(WATCHABLE)
def default(value):
    def get(held=value):
        return held

    return get, lambda held: held(), lambda new: setattr(get, "__defaults__", (new,))


@link(WATCHABLE)
def keyword_default(value):
    def get(*, held=value):
        return held

    return get, lambda held: held(), lambda new: get.__kwdefaults__.update(held=new)


@link(WATCHABLE)
def reloaded_code(value):
    module = module_with("def get(): return first\ndef other(): return second", first=value)

    def put(new):
        module.second, module.get.__code__ = new, module.other.__code__

    return module.get, lambda held: held(), put


@link(WATCHABLE)
def partial(value):
    holder = functools.partial(lambda held: held, held=value)
    return holder, lambda held: held(), lambda new: holder.keywords.update(held=new)


@link(WATCHABLE)
def computed_name(value):
    holder, _, put = attribute(types.ModuleType("settings"), value)
    return holder, lambda held: getattr(held, "".join(reversed("eulav"))), put


@link(WATCHABLE)
def dynamic_attribute(value):
    class Dynamic:
        def __getattr__(self, name):
            return values[name]

    values = {"value": value}
    return Dynamic(), lambda held: held.value, lambda new: values.update(value=new)


@link(WATCHABLE)
def bound_builtin(value):
    values = {"b": value}
    return values.get, lambda held: held("b"), lambda new: values.update(b=new)


@link(WATCHABLE)
def last_key(value):
    values = {"b": value}
    return (
        values,
        lambda held: held[[*held][-1]],
        lambda new: values.update({str(len(values)): new}),
    )


@link(WATCHABLE)
def length(value):
    values = [value]
    return values, lambda held: next(x for x in held[::-1]), values.append


@link(WATCHABLE)
def named_tuple(value):
    class Pair(NamedTuple):
        values: list

        def get(self):
            return self.values[0]

    holder = Pair([value])
    return holder, lambda held: held.get(), lambda new: holder.values.insert(0, new)


@link(OPAQUE)
def context_variable(value):
    variable = contextvars.ContextVar("variable", default=value)
    return variable, lambda held: held.get(), variable.set


@link(OPAQUE)
def weak_reference(value):
    holder, _, put = attribute(type("Plain", (), {})(), value)
    return weakref.ref(holder), lambda held: held().value, put


@link(OPAQUE)
def cached(value):
    values = [value]
    get = functools.cache(lambda: values[-1])
    return get, lambda held: held(), lambda new: (values.append(new), get.cache_clear())


@link(OPAQUE)
def view_of_a_dict(value):
    values = {"b": value}
    return values.values(), lambda held: next(iter(held)), lambda new: values.update(b=new)


@link(OPAQUE)
def running_generator(value):
    values = [value]
    return (values[-1] for _ in itertools.count()), next, values.append


@link(OPAQUE)
def through_globals(value):
    module = module_with("def get(): return globals()['value']", value=value)
    return module.get, lambda held: held(), functools.partial(setattr, module, "value")


@link(OPAQUE)
def through_eval(value):
    module = module_with("def get(): return eval('val' + 'ue')", value=value)
    return module.get, lambda held: held(), functools.partial(setattr, module, "value")


@link(OPAQUE)
def through_a_functions_globals(value):
    module = module_with("def get(): return get.__globals__['value']", value=value)
    return module.get, lambda held: held(), functools.partial(setattr, module, "value")


@link(OPAQUE)
def through_a_getter(value):
    holder, _, put = attribute(types.ModuleType("settings"), value)
    return holder, operator.attrgetter("value"), put


class Colour(enum.Enum):
    RED, BLUE = 1, 2


def edit(array):
    array[0] += 1


# The state itself: its nth value, what a function makes of it, and how to edit it in place.
LEAVES = {
    "float": (lambda n: 0.5 + n, lambda x, v: x * v, None),
    "zero": (lambda n: [0.0, -0.0][n % 2], lambda x, v: np.copysign(x, v), None),
    "one": (lambda n: [1, 1.0, True][n % 3], lambda x, v: x * len(str(v)), None),
    "count": (lambda n: n + 1, lambda x, v: sum(x * i for i in range(v + 1)), None),
    "flag": (lambda n: n % 2 == 0, lambda x, v: x * 2 if v else x * 3, None),
    "nothing": (lambda n: [None, 2.0][n % 2], lambda x, v: x * (5 if v is None else 7), None),
    "word": (lambda n: ["exp", "tanh"][n % 2], lambda x, v: getattr(np, v)(x), None),
    "enum": (lambda n: [*Colour][n % 2], lambda x, v: x * (2 + (v is Colour.RED)), None),
    "function": (lambda n: [np.exp, F.relu][n % 2], lambda x, v: v(x), None),
    "set": (lambda n: {n}, lambda x, v: x * sum(v), lambda v: v.add(max(v) + 1)),
    "array": (lambda n: np.full(3, n + 1.0), lambda x, v: x * v, edit),
    "array's sum": (lambda n: np.full(n + 2, 2.0), lambda x, v: x * (v / 4).sum(), edit),
    "array's item": (lambda n: np.full(3, n), lambda x, v: x * int(v[0]), edit),
    "array's sign": (lambda n: np.full(3, -n - 0.5), lambda x, v: x * (2 if v[0] < 0 else 3), edit),
    "array's copy": (lambda n: np.full(3, n + 1.0), lambda x, v: x * np.array(v), edit),
    "array's shape": (
        lambda n: np.arange(4.0) + n,
        lambda x, v: x * len(v),
        lambda v: setattr(v, "shape", (2, 2) if v.ndim == 1 else (4,)),
    ),
    "index": (lambda n: np.array([-2 + n % 2, 0]), lambda x, v: (x * 2)[v % 3], edit),
    "tensor": (lambda n: ag.Tensor([n, 2.0, 3.0]), lambda x, v: x * v, edit),
    "tensor's item": (lambda n: ag.Tensor([n, 2.0]), lambda x, v: x * v[0].item(), edit),
    "tensor's dtype": (lambda n: ag.Tensor([1], dtype="fd"[n % 2]), lambda x, v: v * 2, None),
}
LINKS = WATCHABLE | OPAQUE


def check(names, leaf, is_argument, changes):
    """Each change is the depth at which the chain is built anew, or None for an edit in place."""
    value_for, use, edit_in_place = LEAVES[leaf]
    levels = []  # from the leaf outwards

    def build(n, depth):
        values, links = [value_for(n)], []
        for name in names[:depth]:
            holder, get, put = LINKS[name](values[-1])
            values.append(holder)
            links.append((get, put))
        levels[:depth], leaves[:] = links, [values[0]]
        return values[-1]

    leaves = []
    root = build(0, len(names))
    getters = tuple(get for get, _ in levels)

    def function(x, held=None):
        held = held if is_argument else root
        for get in getters[::-1]:
            held = get(held)
        return use(x * 1, held)

    compiled = ag.compile(function)

    def compare(times):
        for _ in range(times):
            arguments = (X, root) if is_argument else (X,)
            assert_allclose(compiled(*arguments), function(*arguments), 1e-6, strict=True)

    compare(SETTLED)
    assert has_replayed(compiled) == (set(names) <= WATCHABLE.keys()), compiled.explain()
    for n, (depth, calls) in enumerate(changes, 1):
        if depth is None and edit_in_place:
            edit_in_place(leaves[0])
        else:
            depth = (depth or 0) % len(names)
            levels[depth][1](build(n, depth))
        compare(calls)


@pytest.mark.parametrize("name", LINKS)
def test_a_change_is_seen_through_each_link(name):
    check([name], "float", False, [(0, 4), (0, 4), (0, 1)])


@pytest.mark.parametrize("leaf", LEAVES)
def test_each_kind_of_change_is_seen(leaf):
    check(["dict"], leaf, False, [(None, 4), (0, 4), (None, 4), (0, 1), (0, 1)])


@settings(max_examples=150, deadline=None, derandomize=True, phases=[Phase.generate, Phase.shrink])
@given(
    st.lists(st.sampled_from([*WATCHABLE] * 3 + [*OPAQUE]), min_size=1, max_size=4),
    st.sampled_from([*LEAVES]),
    st.booleans(),
    st.lists(st.tuples(st.none() | st.integers(0, 3), st.integers(1, 5)), min_size=1, max_size=4),
)
def test_a_change_is_seen_through_any_chain(names, leaf, is_argument, changes):
    check(names, leaf, is_argument, changes)


def counter():
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x * count

    return function


def late_counter():
    """It changes its state only for an input that comes after it has settled."""
    seen = []

    def function(x):
        if x[0] > 6:
            seen.append(1)
        return x * (1 + len(seen))

    return function


def with_state(source, **state):
    return lambda: module_with(source, np=np, **{k: make() for k, make in state.items()}).function


def edits(statement):
    source = f"def function(x):\n {statement}\n return x * table"
    return with_state(source, table=lambda: np.ones(3))


EFFECTS = {
    "counter": counter,
    "late counter": late_counter,
    "global": with_state("n = 0\ndef function(x):\n global n\n n += 1\n return x * n"),
    "new global": with_state(
        "def function(x):\n global n\n try: n += 1\n except NameError: n = 1\n return x * n"
    ),
    "list": with_state("log = []\ndef function(x):\n log.append(1)\n return x * len(log)"),
    "class": with_state("class A: n = 0\ndef function(x):\n A.n += 1\n return x * A.n"),
    "attribute": with_state(
        "def function(x):\n function.n += 1\n return x * function.n\nfunction.n = 0"
    ),
    "iterator": with_state("def function(x): return x * next(numbers)", numbers=itertools.count),
    "generator": with_state(
        "def function(x): return x * rng.random()", rng=lambda: np.random.default_rng(0)
    ),
    "np.random": lambda: lambda x: x * np.random.rand(),
    "random": lambda: lambda x: x * random.random(),
    "initialiser": lambda: lambda x: x * nn.Linear(3, 1).bias.detach(),
    "swallowed": with_state(
        "def function(x):\n try: n = next(numbers)\n except BaseException: n = 0\n return x * n",
        numbers=itertools.count,
    ),
    "item": edits("table[0] += 1"),
    "operator": edits("t = table; t *= 2"),
    "out": edits("np.add(table, 1, out=table)"),
    "at": edits("np.add.at(table, 0, 1)"),
    "view": edits("table[:2].fill(table.sum())"),
    "copyto": edits("np.copyto(table, table + 1)"),
    "asarray": edits("np.asarray(table)[0] += 1"),
    "tensor": with_state(
        "def function(x):\n total[...] = total + x\n return total * 1", total=lambda: X * 0
    ),
    "data": with_state(
        "def function(x):\n total.data += x\n return total * 1", total=lambda: X * 0
    ),
    "argument": lambda: lambda x: operator.iadd(x, 1) * 2,
}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_happens_once_in_each_call(name):
    def run(wrap):
        for seed in (ag.manual_seed, np.random.seed, random.seed):
            seed(0)
        function, inputs = wrap(EFFECTS[name]()), [X + i for i in range(9)]
        return [function(x).numpy() for x in inputs] + [x.numpy() for x in inputs]

    assert_allclose(run(ag.compile), run(lambda function: function), 1e-6)


def imports(x):
    import math

    return x * math.pi


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (lambda x: print(end="") or x * 2, "uses print"),
        (lambda x: x * (time.time() > 0), "uses time.time"),
        (lambda x: x * len(os.environ), "uses os.environ"),
        (lambda x: x * id(x), "uses id"),
        (lambda x: x * float((x * 2).sum()), "reads a computed value"),
        (imports, "imports math"),
    ],
)
def test_explain_names_what_prevents_a_replay_and_its_line(function, culprit):
    compiled = ag.compile(function)
    for _ in range(SETTLED):
        compiled(X)
    summary = compiled.explain().split("\n\n")[0]
    assert culprit in summary and f"{__file__}:" in summary


def test_what_is_never_reached_prevents_nothing():
    verbose = False
    compiled = ag.compile(lambda x: print(time.time()) if verbose else x * 2)
    for _ in range(SETTLED):
        compiled(X)
    assert has_replayed(compiled)


def test_a_debugger_sees_every_line():
    compiled, lines = ag.compile(function := lambda x: x * 2), []
    for _ in range(SETTLED):
        compiled(X)
    before = sys.gettrace()
    sys.settrace(lambda frame, *_: lines.append(frame.f_code))
    try:
        compiled(X)
    finally:
        sys.settrace(before)
    assert function.__code__ in lines


def patched(owner, name, new):
    return lambda model, optimizer, patches: patches.append(mock.patch.object(owner, name, new))


CHANGES = {
    "eval": lambda model, optimizer, _: model.eval(),
    "dropout": lambda model, optimizer, _: setattr(model[2], "p", 0.75),
    "frozen": lambda model, optimizer, _: model[0].requires_grad_(False),
    "swapped": lambda model, optimizer, _: model.add_module("1", nn.Tanh()),
    "appended": lambda model, optimizer, _: model.append(nn.Sigmoid()),
    "new weight": lambda model, optimizer, _: setattr(model[0], "bias", nn.Parameter(np.ones(4))),
    "loaded": lambda model, optimizer, _: model.load_state_dict(
        {key: value * 2 for key, value in model.state_dict().items()}
    ),
    "edited": lambda model, optimizer, _: operator.imul(model[0].weight.data, 0.5),
    "viewed": lambda model, optimizer, _: vars(optimizer).update(view=model[0].weight.data[0]),
    "float64": lambda model, optimizer, _: (model.astype(np.float64), optimizer.state.clear()),
    "rate": lambda model, optimizer, _: optimizer.param_groups[0].update(lr=0.5),
    "betas": lambda model, optimizer, _: optimizer.param_groups[0].update(betas=(0.5, 0.9)),
    "decay": lambda model, optimizer, _: optimizer.param_groups[0].update(weight_decay=0.5),
    "one count": lambda model, optimizer, _: optimizer.state[model[0].bias].update(step=100),
    "moment": lambda model, optimizer, _: optimizer.state[model[0].bias]["exp_avg"].fill(3),
    "state": lambda model, optimizer, _: optimizer.load_state_dict(optimizer.state_dict()),
    "fewer": lambda model, optimizer, _: optimizer.param_groups[0]["params"].pop(),
    "own forward": lambda model, optimizer, _: setattr(model[1], "forward", np.tanh),
    "class": patched(nn.ReLU, "forward", lambda self, x: np.tanh(x)),
    "inner function": patched(F, "relu", lambda x, inplace=False: np.tanh(x)),
    "loss": patched(F, "mse_loss", F.l1_loss),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_of_the_model_or_the_optimizer_is_seen(name):
    def run(wrap):
        ag.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(0.25), nn.Linear(4, 3))
        optimizer, patches = optim.Adam(model.parameters(), 0.05, weight_decay=0.0), []

        @wrap
        def step(x):
            optimizer.zero_grad()
            (loss := F.mse_loss(model(x), x)).backward()
            optimizer.step()
            return loss

        x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
        losses = [step(x).item() for _ in range(SETTLED)]
        assert wrap is not ag.compile or has_replayed(step)
        CHANGES[name](model, optimizer, patches)
        with patches[0] if patches else mock.patch.dict({}):
            losses += [step(x).item() for _ in range(SETTLED)]
        return np.concatenate([losses, *[p.numpy().ravel() for p in model.parameters()]])

    assert_allclose(run(ag.compile), run(lambda function: function), 1e-3, 1e-5)


def with_jitter(x, n):
    matrix = np.eye(3) * (n - 5.5) ** 2 - np.eye(3)
    try:
        return np.linalg.cholesky(ag.Tensor(matrix)) @ x
    except np.linalg.LinAlgError:
        return x * 1


def with_reciprocal(x, n):
    try:
        return x * (1 / (n - 5))
    except ZeroDivisionError:
        return x * 1.0


def with_a_sort(x, n):
    array = np.array([3.0, 1.0, 2.0]) * n
    with contextlib.suppress(ValueError):
        array.sort()
    return x * array


@pytest.mark.parametrize(
    "function",
    [
        with_jitter,
        with_reciprocal,
        with_a_sort,
        lambda x, n: x * sum([0.5] * n),
        lambda x, n: x * np.array(([1.0] * (n % 4) + [0.0] * 3)[:3]),
        lambda x, n: x * n * (0.5 if hasattr(n, "__len__") else 2.0),
        lambda x, n: x * getattr(n, "value", n),
        lambda x, n: (x * 2)[n % 3] * x ** (n % 3),
    ],
)
def test_a_number_that_changes_in_each_call_acts_as_a_number(function):
    compiled = ag.compile(function)
    for n in range(1, 16):
        assert_allclose(compiled(X, n), function(X, n), 1e-6)


def test_an_optimizer_that_counts_its_own_steps_counts_each_once():
    class Decaying(optim.SGD):
        steps = 0

        def update_for(self, group, step):
            self.steps += 1
            return super().update_for(group | {"lr": group["lr"] / self.steps}, step)

    w = nn.Parameter(np.ones(2))
    optimizer = Decaying([w], 0.1)

    @ag.compile
    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    for _ in range(8):
        step()
    assert_allclose(w.numpy(), 1 - 0.1 * np.sum(1 / np.arange(1, 9)), 1e-5)


def test_a_view_of_an_optimizers_state_follows_the_update():
    w = nn.Parameter(np.ones(2))
    optimizer = optim.SGD([w], 0.1, momentum=0.5)

    @ag.compile
    def step(view):
        optimizer.zero_grad()
        (w * w).sum().backward()
        optimizer.step()
        return view * 1

    for _ in range(SETTLED):
        step(np.zeros(2, np.float32))
    for _ in range(SETTLED):
        velocity = optimizer.state[w]["momentum_buffer"]
        assert_allclose(step(velocity[:]), velocity)


def test_the_callers_errstate_holds_for_arrays_in_a_replay():
    compiled = ag.compile(lambda x, array: x * np.log(np.asarray(array, np.float32)))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
        for n in range(SETTLED):
            assert compiled(X, np.array([0.0, 1.0, n + 1]))[0] == -np.inf
    assert has_replayed(compiled)
