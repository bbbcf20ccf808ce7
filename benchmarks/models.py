"""Training steps of whole models beside PyTorch and JAX: times, ratios and peak memory.

    python -m benchmarks.models [--held-out] [--only gpt lstm] [--rounds 3] [--skip torch.compile]

The method is that of `benchmarks.training`. The models are in `models_written.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.models_written import HELD_OUT, MAIN, Library, Training, initial_weight
from benchmarks.training import Suite, run

Model = Callable[[Library], Training]


def _initialised(module: Any, tensor: Callable[[np.ndarray], Any]) -> Any:
    weights = {
        name: tensor(initial_weight(name, tuple(parameter.shape)))
        for name, parameter in module.named_parameters()
    }
    module.load_state_dict(weights, strict=False)
    return module


def ours(model: Model, compiled: bool = False) -> Any:
    import autograd_nn as ag
    from autograd_nn import nn, optim

    def optimizer(name: str, *args: Any, **settings: Any) -> Any:
        return getattr(optim, name)(*args, **settings)

    step, batches = model(Library(nn, np, optimizer, partial(_initialised, tensor=np.asarray)))
    step = ag.compile(step) if compiled else step
    return lambda *batch: step(*batch).item(), [tuple(map(ag.Tensor, batch)) for batch in batches]


def pytorch(model: Model, tuned: bool = False, compiled: bool = False) -> Any:
    """Tuned is channels-last, with the fused optimizer."""
    import torch

    layout = torch.channels_last if tuned else torch.contiguous_format

    def optimizer(name: str, *args: Any, **settings: Any) -> Any:
        return getattr(torch.optim, name)(*args, **settings, fused=tuned or None)

    def prepared(module: Any) -> Any:
        module = _initialised(module, torch.tensor).to(memory_format=layout)
        return torch.compile(module) if compiled else module

    def tensor(array: np.ndarray) -> Any:
        x = torch.tensor(array)
        return x.to(memory_format=layout) if x.ndim == 4 else x

    step, batches = model(Library(torch.nn, torch, optimizer, prepared))
    return lambda *batch: step(*batch).item(), [tuple(map(tensor, batch)) for batch in batches]


def jax_jit(model: Model) -> Any:
    from benchmarks import models_jax

    return getattr(models_jax, model.__name__)()


CONTENDERS = {
    "eager": ours,
    "compiled": partial(ours, compiled=True),
    "PyTorch": pytorch,
    "tuned": partial(pytorch, tuned=True),
    "torch.compile": partial(pytorch, tuned=True, compiled=True),
    "jax.jit": jax_jit,
}


def takes_part(contender: str, model: str) -> bool:
    return contender != "jax.jit" or model in ("gpt", "lstm")


if __name__ == "__main__":
    run(Suite("benchmarks.models", MAIN, HELD_OUT, CONTENDERS, takes_part, rounds=1), __doc__)
