"""The hooks around a module's `forward`: how they run, and what becomes of them in a copy."""

from __future__ import annotations

import io
import pickle
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

from autograd_nn.core.hooks import Hook, RemovableHandle
from autograd_nn.protocols import Method

_lock = threading.RLock()  # No hook may join a list that another thread is taking off its module.


class ModuleHook(Hook):
    def __init__(
        self, module: Any, function: Method, is_pre: bool, with_kwargs: bool, always_call: bool
    ) -> None:
        super().__init__(function)
        self.module, self.is_pre = module, is_pre
        self.with_kwargs, self.always_call = with_kwargs, always_call

    def __call__(self, module: object, args: tuple, kwargs: dict, *output: object) -> Any:
        # A compiled module has the plain one's dict. The hook gets the one that it was put on.
        own = self.module if vars(self.module) is vars(module) else module
        return self.function(own, args, *[kwargs] * self.with_kwargs, *output)

    def __deepcopy__(self, memo: dict[int, object]) -> ModuleHook:
        """The copy shares the function, unless that is a module or a method of one."""
        twin = memo[id(self)] = object.__new__(ModuleHook)
        vars(twin).update(vars(self), module=deepcopy(self.module, memo))
        function = getattr(self.function, "func", self.function)  # of a partial
        if _is_module(getattr(function, "__self__", function)):
            twin.function = deepcopy(self.function, memo)
        return twin

    def __getstate__(self) -> dict[str, object]:
        try:
            _Trial(io.BytesIO()).dump(self.function)
        except Exception as error:
            warnings.warn(
                f"A hook of {type(self.module).__name__} is left out of the pickle: {error} "
                "If the model needs it, define it at the top level of a file, or register it "
                "again after loading.",
                stacklevel=2,
            )
            return vars(self) | {"function": _do_nothing}
        return vars(self)


class _Trial(pickle.Pickler):
    """It stops at modules, which would lead back to their hooks."""

    def persistent_id(self, item: object) -> int | None:
        return 0 if _is_module(item) else None


def _is_module(item: object) -> bool:
    return hasattr(type(item), "register_forward_hook")


def _do_nothing(*args: object) -> None:
    pass


class _Handle(RemovableHandle):
    _hook: ModuleHook

    def remove(self) -> None:
        """A module whose last hook goes is as it was before, and as quick."""
        with _lock:
            super().remove()
            if not self._hooks and vars(self._hook.module).get("_forward_hooks") is self._hooks:
                del vars(self._hook.module)["_forward_hooks"]

    def __reduce__(self) -> tuple[object, ...]:
        return object.__new__, (_Handle,), vars(self)


def register(hook: ModuleHook, prepend: bool) -> RemovableHandle:
    with _lock:
        hooks = vars(hook.module).setdefault("_forward_hooks", [])
        hooks.insert(0 if prepend else len(hooks), hook)
    return _Handle(hooks, hook)


def forward_with_hooks(module: Any, args: tuple, kwargs: dict[str, object]) -> Any:
    """The pre-hooks, `forward` and the forward hooks, each of which may replace what it gets."""
    called, output = set(), None
    try:
        for hook in _of(module, is_pre=True):
            if (new := hook(module, args, kwargs)) is not None:
                args, kwargs = _with_kwargs(new) if hook.with_kwargs else (_as_args(new), kwargs)
        output = module.forward(*args, **kwargs)
        for hook in _of(module, is_pre=False):
            called.add(hook)
            if (new := hook(module, args, kwargs, output)) is not None:
                output = new
    except Exception as error:
        for hook in _of(module, is_pre=False):
            if hook.always_call and hook not in called:
                try:
                    hook(module, args, kwargs, output)
                except Exception as another:
                    error.add_note(f"A hook with always_call=True then raised {another!r}.")
        raise
    return output


def _of(module: Any, is_pre: bool) -> list[ModuleHook]:
    return [hook for hook in tuple(module._forward_hooks) if hook.is_pre == is_pre]


def _as_args(new: object) -> tuple:
    return new if isinstance(new, tuple) else (new,)


def _with_kwargs(new: object) -> tuple[tuple, dict]:
    match new:
        case (tuple() | list() as args, dict() as kwargs):
            return tuple(args), kwargs
    raise TypeError(
        "A pre-hook with with_kwargs=True must return None or (args, kwargs), a tuple and a dict, "
        f"but returned {new!r:.80}."
    )


@contextmanager
def watching(modules: Iterable[Any], watch: Callable[[Any, Any], None]) -> Iterator[None]:
    """Inside a `with` block, `watch(module, output)` sees the calls that this thread makes."""
    thread = threading.get_ident()

    def hook(module: object, args: tuple, output: object) -> None:
        if threading.get_ident() == thread:
            watch(module, output)

    with ExitStack() as handles:
        for module in {id(vars(module)): module for module in modules}.values():
            handles.enter_context(module.register_forward_hook(hook))
        yield
