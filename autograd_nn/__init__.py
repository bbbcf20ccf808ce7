"""Automatic differentiation on NumPy, and a small deep-learning framework on top."""

from importlib import import_module
from typing import Any

from autograd_nn import ops
from autograd_nn.core import (
    GraphCutError,
    GraphError,
    ShapeError,
    StateError,
    Tensor,
    apply,
    enable_grad,
    is_grad_enabled,
    manual_seed,
    no_grad,
    primitive,
    set_grad_enabled,
)

__all__ = [
    "GraphCutError",
    "GraphError",
    "ShapeError",
    "StateError",
    "Tensor",
    "apply",
    "enable_grad",
    "is_grad_enabled",
    "manual_seed",
    "no_grad",
    "ops",
    "primitive",
    "set_grad_enabled",
]

# These load on first use, so that importing the engine stays quick.
_LAZY_PACKAGES = ("checks", "data", "nn", "optim", "training", "viz")
_LAZY_NAMES = {
    name: module
    for module, names in {
        "transforms": "grad value_and_grad jacobian hessian jvp vjp hvp gradients",
        "ops.special": "logsumexp softplus xlogy erf sigmoid",
        "checks": "gradcheck check_gradient numerical_gradient step_sweep taylor_test "
        "detect_anomaly property_test",
        "compiler": "compile",
        "training": "fit predict evaluate History EarlyStopping save load random_search LogUniform",
    }.items()
    for name in names.split()
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _LAZY_NAMES:
        globals()[name] = getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_PACKAGES, *_LAZY_NAMES})
