"""A stand-in for an array or number that may differ from call to call.

It has the rehearsal's value, and a name in the script. What NumPy does with it becomes a step of
the script. What Python learns of its value becomes a guard.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn import tree
from autograd_nn.compiler.pending import Pending, computed
from autograd_nn.compiler.replay.purity import is_atom, is_pure
from autograd_nn.compiler.replay.script import Script, at_line
from autograd_nn.compiler.replay.tripwire import Globals
from autograd_nn.core import Form, Op, Tensor, apply
from autograd_nn.core.arrays import StandIn, as_numeric, snapshot
from autograd_nn.kernels.sizes import handles_float_errors
from autograd_nn.protocols import Settings

layout_of = operator.attrgetter("shape", "dtype", "strides")

_MOST_ITEMS = 64  # in a list that a step gives
# These cannot fail on values, and the layouts of their inputs settle that of their result.
_STATIC_METHODS = frozenset(
    {"all", "any", "argmax", "argmin", "astype", "copy", "max", "mean", "min", "sum"}
    | {"flatten", "ravel", "reshape", "squeeze", "swapaxes", "transpose"}
)
# NumPy looks these up from whatever frame has called it.
_FOR_ANYONE = (
    "__class__",
    "__array__",
    "__array_struct__",
    "__array_interface__",
    "__array_priority__",
)
_STATIC_OPERATORS = "add sub mul neg abs invert and or xor eq ne lt le gt ge matmul"
_OTHER_OPERATORS = "truediv floordiv mod pow lshift rshift pos"


class Steps:
    """Makes the stand-ins of one script, and writes down what happens to them."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self._made: list[ref[Given]] = []
        self.results: set[str] = set()  # the names of the plans' results
        self.errors = np.geterr()
        self.handed_out: list[tuple[np.ndarray, bytes]] = []  # copies, and what they held

    def given(self, name: str, value: Any, is_early: bool) -> Given:
        self._made.append(ref(given := Given(self, name, value, is_early)))
        return given

    def converting(self, convert: Callable[..., Any]) -> Callable[..., Any]:
        """`np.asarray` or its like as a step. NumPy gives a stand-in no say in those."""

        def call(x: object, *args: object, **kwargs: object) -> object:
            if is_given(x):
                return self.call(convert, [x, *args], kwargs, may_write=False)
            return convert(x, *args, **kwargs)

        return call

    def require_no_edits(self) -> None:
        if any(array.tobytes() != before for array, before in self.handed_out):
            self.script.doubt("it edits an array in place", has_line=False)

    def let_go(self) -> None:
        for given in filter(lambda x: x is not None, map(operator.call, self._made)):
            given.value = given.base = None  # type: ignore[union-attr]

    def call(
        self,
        function: Callable[..., Any] | str,
        args: Sequence[Any],
        kwargs: Settings | None = None,
        is_static: bool = False,
        is_draw: bool = False,
        may_write: bool = True,
    ) -> Any:
        """`function(*args, **kwargs)`, or with a name a method of `args[0]`, now and in the script.

        A static step cannot fail on values, and always gives the same layout.
        """
        script, found = self.script, list[Given]()
        if handles_float_errors():
            script.doubt("np.errstate asks for more than a warning")
        texts, values = zip(*[self._spelled(x, found, may_write) for x in args], strict=True)
        named = {key: self._spelled(x, found, may_write) for key, x in (kwargs or {}).items()}
        is_early = not is_draw and all(given.is_early for given in found)
        if script.has_updated and not (is_early or is_static):
            script.doubt("it computes with values after the optimizer's step")
        if (errors := np.geterr()) != self.errors:
            function = _method(function) if isinstance(function, str) else function
            function = np.errstate(**errors)(function)
        if isinstance(function, str):
            callee, texts, function = f"{texts[0]}.{function}", texts[1:], _method(function)
        else:
            callee = script.constant(function)
        try:
            with np.errstate(all="ignore"):
                result = function(*values, **{key: value for key, (_, value) in named.items()})
        except Exception as error:  # If the function caught it, no guard would say why.
            is_edit = "read-only" in str(error)
            script.doubt("it edits an array in place" if is_edit else f"it meets {error!r:.200}")
        has_constant = may_write and np.ndarray in map(type, tree.leaves((args, kwargs)))
        if has_constant and _views_a_constant(result, found):
            script.doubt("NumPy gives a view of an array that the function has made")

        name = script.variable()
        keywords = [f"**{{{script.constant(key)}: {text}}}" for key, (text, _) in named.items()]
        code = f"{name} = {callee}({', '.join([*texts, *keywords])})"
        reason = "a step failed" if is_static else at_line("a step failed")
        script.add(code, reason, is_early, (name,) if is_static and not is_draw else ())
        return self._result(name, result, is_early, is_static, found)

    def op(self, op: Op, values: Sequence[Any], settings: Settings) -> Any:
        if not op.is_builtin:
            self.script.doubt(f"it uses the primitive {op.name}")
        if is_draw := op.form is Form.RANDOM:
            self.script.before_draw()
        is_static = not op.can_fail and not any(map(is_given, tree.leaves(settings)))
        call = (op, list(values), settings)
        return self.call(_compute, call, None, is_static, is_draw, may_write=False)

    def _spelled(self, x: Any, found: list[Given], may_write: bool) -> tuple[str, Any]:
        """The text of an argument in the script, and its present value."""
        x, kind = x.as_array() if type(x) is Pending else x, type(x)
        if type(x) is Given:
            found.append(x)
            return x.use(), _guarded(x.value) if may_write else x.value
        if kind in (tuple, list, dict) and not is_atom(x):
            items = x.values() if kind is dict else x
            pairs = [self._spelled(item, found, may_write) for item in items]
            texts, values = [text for text, _ in pairs], [value for _, value in pairs]
            if kind is dict:
                texts = [f"{self.script.constant(k)}: {v}" for k, v in zip(x, texts, strict=True)]
                return f"{{{', '.join(texts)}}}", dict(zip(x, values, strict=True))
            text = "".join(f"{text}, " for text in texts)
            return f"({text})" if kind is tuple else f"[{text}]", kind(values)
        if kind is np.ndarray and not x.dtype.hasobject:
            x = _guarded(x.copy("K")) if may_write else x
        elif kind is slice:
            x = snapshot(x)
        elif may_write and not (is_atom(x) or is_pure(x)):
            self.script.doubt(f"NumPy gets a {kind.__name__} beside an array")
        return self.script.constant(x), x

    def _result(
        self, name: str, value: Any, is_early: bool, is_static: bool, inputs: list[Given]
    ) -> Any:
        script, kind = self.script, type(value)
        reason = "the shape or type of a value has changed"
        if isinstance(value, tuple | list) and len(value) <= _MOST_ITEMS:
            if not is_static:
                script.guard(f"len({name}) == {len(value)}", reason, is_early)
            items = []
            for i, item in enumerate(value):
                script.add(f"{(own := script.variable())} = {name}[{i}]", reason, is_early, (own,))
                items.append(self._result(own, item, is_early, is_static, inputs))
            return kind._make(items) if hasattr(kind, "_make") else kind(items)
        if kind is np.ndarray and not value.dtype.hasobject:
            condition = (
                f"{script.constant(layout_of)}({name}) == {script.constant(layout_of(value))}"
            )
        elif kind in (int, float) or isinstance(value, np.number | np.bool_):
            condition = f"type({name}) is {script.constant(kind)}"
        elif is_atom(value):
            condition = f"{name} {'is' if kind is bool else '=='} {script.constant(value)}"
            script.guard(condition, "a value that Python reads has changed", is_early)
            return value
        else:
            script.doubt(f"it makes a {kind.__name__} from an array")
        if not is_static:
            script.guard(condition, reason, is_early)
        given = self.given(name, value, is_early)
        if kind is np.ndarray:
            given.base = [
                x
                for x in inputs
                if type(x.value) is not np.ndarray or np.may_share_memory(x.value, value)
            ]
        return given


def _views_a_constant(result: object, inputs: list[Given]) -> bool:
    views = [x for x in tree.leaves(result) if type(x) is np.ndarray and not x.flags.writeable]
    return not all(any(np.may_share_memory(x, given.value) for given in inputs) for x in views)


def _compute(op: Op, values: list[Any], settings: Settings) -> Any:
    return op.compute(op.forward, values, settings)


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def _guarded(value: Any) -> Any:
    """What a step cannot write to. That would reach the real array, or a later replay."""
    if type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value


def is_given(x: object) -> bool:
    return type(x) is Given


def _has_its_turn(x: object) -> bool:
    return isinstance(x, Tensor | StandIn) and type(x) not in (Given, Pending)


def _reading(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: convert(self.pinned(), *args)


class Given(StandIn):
    __slots__ = ("__weakref__", "base", "is_early", "name", "original", "steps", "uses", "value")

    def __init__(self, steps: Steps, name: str, value: Any, is_early: bool) -> None:
        self.steps, self.name, self.value = steps, name, value
        self.is_early = is_early  # whether it follows from what the script has loaded alone
        self.base: object = None  # A view keeps its base alive, so the base is seen to be shared.
        self.original = name  # of an array that it is a mere copy of, laid out alike
        self.uses = 0
        if type(value) not in (int, float):
            self.shape, self.dtype = value.shape, value.dtype

    def use(self) -> str:
        self.uses += 1
        return self.name

    def pinned(self) -> Any:
        """The value, which the script then requires to stay the same."""
        script, value = self.steps.script, np.asarray(self.value)
        if not self.is_early and value.dtype.kind == "f":
            script.doubt("it reads a computed value")
        content = value.tobytes()
        if type(self.value) is int:
            condition = f"{self.use()} == {script.constant(self.value)}"
        else:
            now = f"{script.constant(np.asarray)}({self.use()}).tobytes()"
            condition = f"{now} == {script.constant(content)}"
        script.guard(condition, "a value that Python reads has changed", self.is_early)
        if type(self.value) is not np.ndarray:
            return self.value
        self.steps.handed_out.append((copy := value.copy("K"), content))
        return copy

    # What the library asks of a stand-in

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    @property
    def is_view(self) -> bool:  # type: ignore[override]
        return bool(self.base)

    def through(self, function: Callable[[Any], Any]) -> Any:
        return self.steps.call(function, [self], is_static=True)

    def converted(self, dtype: DTypeLike | None, copy: bool | None) -> Any:
        is_array = type(self.value) is np.ndarray
        if is_array and not copy and (dtype is None or self.dtype == dtype):
            return self
        result = self.steps.call(as_numeric, [self, dtype, copy], None, True, may_write=False)
        if is_array and layout_of(result.value) == layout_of(self.value):
            result.original = self.original
            if self.name in self.steps.results:
                self.steps.script.copies[result.name] = self.name
        return result

    def copy(self, order: str = "C") -> Any:
        return self.__getattr__("copy")(order)

    def __apply_op__(self, op: Op, /, *inputs: Any, **settings: Any) -> Any:
        if (other := next(filter(_has_its_turn, inputs), None)) is not None:
            return (apply if isinstance(other, Tensor) else other.__apply_op__)(
                op, *inputs, **settings
            )
        return self.steps.op(op, computed(inputs), settings)

    # What NumPy and Python ask of an array

    def __getattribute__(self, name: str) -> Any:
        """The user's code sees the attributes of the value, and none of the stand-in's own."""
        if name not in _FOR_ANYONE and type(sys._getframe(1).f_globals) is Globals:
            getattr(self.value, name)
            if not name.startswith("_") and name not in ("shape", "dtype", "ndim", "size"):
                return self.__getattr__(name)
            if not hasattr(Given, name):
                self.steps.script.doubt(f"it reads {name} of an array or number")
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not name.isidentifier():
            raise AttributeError(name)
        found = getattr(self.value, name)
        if name in ("strides", "nbytes", "flags"):
            self.use()
        if name == "flags":
            return SimpleNamespace(c_contiguous=found.c_contiguous, f_contiguous=found.f_contiguous)
        if name in ("strides", "nbytes", "itemsize"):
            return found
        if name in ("tofile", "dump", "resize", "setflags", "base"):
            self.steps.script.doubt(f"it uses an array's {name}")
        if not callable(found):
            return self.steps.call(getattr, [self, name], is_static=True)

        def method(*args: Any, **kwargs: Any) -> Any:
            is_static = name in _STATIC_METHODS and not any(
                map(is_given, tree.leaves((args, kwargs)))
            )
            is_static |= name == "item" and not args and self.dtype.kind != "b"
            return self.steps.call(name, [self, *args], kwargs, is_static)

        return method

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(_has_its_turn, (*inputs, *kwargs.get("out", ())))):
            return NotImplemented
        if method == "at" or "out" in kwargs:
            self.steps.script.doubt("it edits an array in place")
        is_static = method == "__call__" and ufunc is not np.power
        return self.steps.call(getattr(ufunc, method), inputs, kwargs, is_static)

    def __array_function__(self, function: Any, types: tuple, args: tuple, kwargs: dict) -> Any:
        if any(map(_has_its_turn, tree.leaves((args, kwargs)))):
            return NotImplemented
        if function in (np.shape, np.ndim, np.size) and args[0] is self:
            return function(self.value, *args[1:], **kwargs)
        if not (args and is_pure(function)):
            self.steps.script.doubt(f"it calls {function.__name__}")
        return self.steps.call(function, args, kwargs)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pinned(), dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        is_static = not any(map(is_given, tree.leaves(index := snapshot(index))))
        return self.steps.call(operator.getitem, [self, index], None, is_static)

    def __setitem__(self, index: object, value: object) -> None:
        self.steps.script.doubt("it edits an array in place")

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        holds, reason = bool(self.value), "a condition has come out the other way"
        self.steps.script.guard(f"{'' if holds else 'not '}{self.use()}", reason, self.is_early)
        return holds

    __int__, __float__, __index__ = _reading(int), _reading(float), _reading(operator.index)
    __repr__, __str__, __format__ = _reading(repr), _reading(str), _reading(format)
    __hash__, __round__, __complex__ = _reading(hash), _reading(round), _reading(complex)
    __contains__, __divmod__ = _reading(operator.contains), _reading(divmod)


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Given, *other: Any) -> Any:
        if any(map(_has_its_turn, other)):
            return NotImplemented
        operands = [*other, self] if is_reflected else [self, *other]
        # Only Python's own numbers raise an error for a division by 0.
        divides = name == "truediv" and (hasattr(self, "dtype") or not is_given(operands[1]))
        is_static = divides or name in _STATIC_OPERATORS.split()
        repeats = any(type(x) in (list, tuple) for x in other)  # as in [0.5] * n
        return self.steps.call(function, operands, None, is_static and not repeats)

    return method


def _in_place(self: Given, other: object) -> Any:
    if type(self.value) is np.ndarray:
        self.steps.script.doubt("it edits an array in place")
    return NotImplemented


for _name in f"{_STATIC_OPERATORS} {_OTHER_OPERATORS}".split():
    setattr(Given, f"__{_name}__", _operator(_name))
    if hasattr(operator, f"__i{_name}__"):
        setattr(Given, f"__r{_name}__", _operator(_name, is_reflected=True))
        setattr(Given, f"__i{_name}__", _in_place)
