"""A rehearsal: one call of the sandbox's copy of a function, from which comes a script."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextvars import Context
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from autograd_nn import tree
from autograd_nn.compiler.plan import Plan
from autograd_nn.compiler.prefixes import Prefixes
from autograd_nn.compiler.replay import copying_code, copying_data
from autograd_nn.compiler.replay.given import Steps
from autograd_nn.compiler.replay.results import Results
from autograd_nn.compiler.replay.sandbox import Copier, Place, Sandbox
from autograd_nn.compiler.replay.script import Doubt, Script, Stale
from autograd_nn.compiler.replay.scripting import Scripting
from autograd_nn.core import Tensor, is_grad_enabled
from autograd_nn.core.mode import MODE, Mode

_COPIERS: list[tuple[Any, Copier]] = [
    (np.ndarray, copying_data.copy_array),
    (Tensor, copying_data.copy_tensor),
    (tuple, copying_data.copy_tuple),
    (copying_data.SEQUENCES, copying_data.copy_sequence),
    (dict, copying_data.copy_mapping),
    (FunctionType, copying_code.copy_function),
    (type, copying_code.copy_class),
    (ModuleType, copying_code.copy_module),
    (tuple(copying_code.WRAPPERS), copying_code.copy_wrapper),
    (object, copying_data.copy_object),
]


class Rehearsed(NamedTuple):
    """A script, and what a real call from the same state must be like for it to be trusted."""

    replay: Callable[[tuple, dict], Any]
    log: list[tuple[str, Plan | str]]
    inputs: list[object]  # of its plans
    result: list[tuple]  # as `described`


def described(result: object) -> list[tuple]:
    return [
        (x.__class__.__name__, getattr(x, "shape", None), getattr(x, "dtype", None))
        for x in tree.leaves(result)
    ]


def rehearse(
    function: Callable[..., Any],
    args: tuple,
    kwargs: dict,
    prefixes: Prefixes,
    changing: Collection[str],
) -> Rehearsed | Stale:
    """Write the script for a call, or say why there can be none. Nothing real changes."""
    script = Script()
    sandbox = Sandbox(Steps(script), _COPIERS, changing)
    try:
        backend = Scripting(prefixes, sandbox)
        call = _copied_call(sandbox, function, args, kwargs)
        mode = Mode(is_grad_enabled(), (), None, backend)
        result = Context().run(mode.run, backend.perform, call)
        if script.doubt_found:
            raise Doubt
        results = Results(sandbox)
        name = results.name_of(result)
        results.write_edits()
        backend.require_repeatable()
        description = described(result)
        sandbox.write_last_guards()
        return Rehearsed(script.finish(name), backend.log, backend.inputs, description)
    except (Doubt, Exception) as error:
        return script.doubt_found or Stale(f"a copy of it raised {error!r:.200}")
    finally:
        sandbox.let_go()


def _copied_call(
    sandbox: Sandbox, function: Callable[..., Any], args: tuple, kwargs: dict
) -> Callable[[], Any]:
    script, c = sandbox.script, sandbox.script.constant
    # These come first, as they tell one script of a function from another.
    script.check(f"{c(MODE.get)}().recording is {is_grad_enabled()}", Stale("no_grad has changed"))
    same = f"len(args) == {len(args)} and " + (
        f"[*kwargs] == {c([*kwargs])}" if kwargs else "not kwargs"
    )
    script.check(same, Stale("it has other arguments"))
    own = [sandbox.copy(x, Place(f"args[{i}]", f"argument {i}", True)) for i, x in enumerate(args)]
    named = {
        key: sandbox.copy(x, Place(f"kwargs[{c(key)}]", f"argument {key}", True))
        for key, x in kwargs.items()
    }
    call = sandbox.copy_fixed(function, getattr(function, "__name__", "the function"))
    return lambda: call(*own, **named)
