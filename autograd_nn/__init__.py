"""Automatic differentiation on NumPy, and a small deep-learning framework on top."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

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
from autograd_nn.ops.special import erf, logsumexp, sigmoid, softplus, xlogy

if TYPE_CHECKING:
    from autograd_nn import data, nn, optim, viz
    from autograd_nn.checks import (
        check_gradient,
        detect_anomaly,
        gradcheck,
        numerical_gradient,
        property_test,
        step_sweep,
        taylor_test,
    )
    from autograd_nn.compiler import compile
    from autograd_nn.training import (
        EarlyStopping,
        History,
        LogUniform,
        evaluate,
        fit,
        load,
        predict,
        random_search,
        save,
    )
    from autograd_nn.transforms import (
        grad,
        gradients,
        hessian,
        hvp,
        jacobian,
        jvp,
        value_and_grad,
        vjp,
    )

__all__ = [
    "EarlyStopping",
    "GraphCutError",
    "GraphError",
    "History",
    "LogUniform",
    "ShapeError",
    "StateError",
    "Tensor",
    "apply",
    "check_gradient",
    "compile",
    "data",
    "detect_anomaly",
    "enable_grad",
    "erf",
    "evaluate",
    "fit",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "is_grad_enabled",
    "jacobian",
    "jvp",
    "load",
    "logsumexp",
    "manual_seed",
    "nn",
    "no_grad",
    "numerical_gradient",
    "optim",
    "predict",
    "primitive",
    "property_test",
    "random_search",
    "save",
    "set_grad_enabled",
    "sigmoid",
    "softplus",
    "step_sweep",
    "taylor_test",
    "value_and_grad",
    "viz",
    "vjp",
    "xlogy",
]

# These load on first use, so that importing the engine stays quick.
_LAZY_PACKAGES = ("checks", "data", "nn", "optim", "sklearn", "training", "transforms", "viz")
_LAZY_NAMES = {
    "checks": (
        "check_gradient",
        "detect_anomaly",
        "gradcheck",
        "numerical_gradient",
        "property_test",
        "step_sweep",
        "taylor_test",
    ),
    "compiler": ("compile",),
    "transforms": (
        "grad",
        "gradients",
        "hessian",
        "hvp",
        "jacobian",
        "jvp",
        "value_and_grad",
        "vjp",
    ),
    "training": (
        "EarlyStopping",
        "History",
        "LogUniform",
        "evaluate",
        "fit",
        "load",
        "predict",
        "random_search",
        "save",
    ),
}


# A rank that fails must end the MPI job even if it has not got as far as `fit`. MPICH's
# launcher would wait for ever, and `python -m mpi4py` helps only once MPI has started.
if "PMI_SIZE" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ:
    import_module(f"{__name__}.training")


def __getattr__(name: str) -> Any:
    if name in _LAZY_PACKAGES:
        return import_module(f"{__name__}.{name}")
    for package, names in _LAZY_NAMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{package}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
