"""What happens where SciPy itself meets a Tensor. SciPy is loaded by then, and never from here."""

from __future__ import annotations

import inspect
import sys
from importlib import import_module
from types import FrameType

import numpy as np

# It builds on the engine, so it is known here by name alone.
_DROP_INS = "autograd_nn.scipy"


def is_scipys(ufunc: np.ufunc) -> bool:
    """Whether it is one of `scipy.special`, and no other library's of the same name."""
    return getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None) is ufunc


def load_rules() -> None:
    import_module(f"{_DROP_INS}.special")


def refusal() -> str | None:
    """What to tell the user, if it is a function of SciPy's that is about to cut the graph."""
    for frame in reversed(_frames_in_scipy()):
        module = frame.f_globals["__name__"].split(".")[1]
        if name := _public_name(frame, module):
            found = f"scipy.{module}.{name} got a tensor that requires grad, and would lose that. "
            if _has_drop_in(module, name):
                return found + (
                    f"Use {_DROP_INS}.{module}.{name}, which takes the same arguments: "
                    f"`from {_DROP_INS} import {module}`."
                )
            return found + (
                f"{_DROP_INS} has no drop-in for it. Give it a rule with ag.primitive, or pass "
                "tensor.detach() if no gradient is needed."
            )
    return None


def _frames_in_scipy() -> list[FrameType]:
    """Those through which the user's code has come to the engine, from the inside out."""
    frames: list[FrameType] = []
    frame = inspect.currentframe()
    while frame:
        name = frame.f_globals.get("__name__", "")
        if name.startswith("scipy."):
            frames.append(frame)
        elif not name.startswith(("numpy", "autograd_nn.core", "autograd_nn.tree")):
            break
        frame = frame.f_back
    return frames


def _public_name(frame: FrameType, module: str) -> str | None:
    code, variables = frame.f_code, frame.f_locals
    if module == "stats" and "self" in variables:
        kind = type(getattr(variables["self"], "dist", variables["self"])).__name__
        name = kind.removesuffix("_gen").removesuffix("_frozen")
        names = [name if code.co_name[0] == "_" else f"{name}.{code.co_name}"]
    else:
        # A decorator's wrapper has a name of its own, and the function in its closure.
        wrapped = [getattr(variables.get(name), "__name__", "") for name in code.co_freevars]
        names = [code.co_name, *wrapped]
    public = getattr(sys.modules.get(f"scipy.{module}"), "__all__", ())
    return next((name for name in names if name.partition(".")[0] in public), None)


def _has_drop_in(module: str, name: str) -> bool:
    owner = import_module(_DROP_INS)
    for part in (module, *name.split(".")):
        if part not in getattr(owner, "__all__", dir(owner)):
            return False
        owner = getattr(owner, part)
    return True
