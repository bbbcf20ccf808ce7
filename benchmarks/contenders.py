"""One training or inference step of a workload, in each library.

A contender takes a workload and gives `(step, batches)`, where `step(*batch)` returns a float.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks.workloads import LEARNING_RATES, Workload, batches, build, initial_weights


def _step(model: Any, optimizer: Any, loss_of: Any, no_grad: Any) -> Any:
    """The loop body that a user writes, which is the same for PyTorch and for us."""

    def train(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    def infer(x: Any, y: Any) -> Any:
        with no_grad():
            return model(x)

    return train if optimizer else infer


def _reading(step: Any, workload: Workload) -> Any:
    if workload.optimizer:
        return lambda x, y: step(x, y).item()
    return lambda x, y: float(np.asarray(step(x, y))[0, 0])


def ours(workload: Workload, compiled: bool = False) -> Any:
    import autograd_nn as ag
    from autograd_nn import nn, optim

    model = build(nn, workload.layers).train(bool(workload.optimizer))
    model.load_state_dict(initial_weights(workload.layers), strict=False)
    name = workload.optimizer
    optimizer = name and getattr(optim, name)(model.parameters(), LEARNING_RATES[name])
    step = _step(model, optimizer, getattr(nn.functional, workload.loss), ag.no_grad)
    step = ag.compile(step) if compiled else step
    return _reading(step, workload), [tuple(map(ag.Tensor, batch)) for batch in batches(workload)]


def pytorch(workload: Workload, tuned: bool = False, compiled: bool = False) -> Any:
    """Tuned is channels-last, with the fused optimizer or inference mode."""
    import torch

    model = build(torch.nn, workload.layers).train(bool(workload.optimizer))
    weights = {key: torch.tensor(value) for key, value in initial_weights(workload.layers).items()}
    model.load_state_dict(weights, strict=False)
    data = [tuple(map(torch.tensor, batch)) for batch in batches(workload)]
    if tuned and len(workload.input_shape) == 4:
        model = model.to(memory_format=torch.channels_last)
        data = [(x.to(memory_format=torch.channels_last), y) for x, y in data]
    name = workload.optimizer
    optimizer = name and getattr(torch.optim, name)(
        model.parameters(), LEARNING_RATES[name], fused=tuned or None
    )
    no_grad = torch.inference_mode if tuned else torch.no_grad
    model = torch.compile(model) if compiled else model
    step = _step(model, optimizer, getattr(torch.nn.functional, workload.loss), no_grad)
    return _reading(step, workload), data


def jax_jit(workload: Workload) -> Any:
    from benchmarks.jax_networks import jitted_step

    return jitted_step(workload)


OURS = {"eager": ours, "compiled": partial(ours, compiled=True)}
PEERS = {
    "PyTorch": pytorch,
    "tuned": partial(pytorch, tuned=True),
    "torch.compile": partial(pytorch, tuned=True, compiled=True),
    "jax.jit": jax_jit,
}
CONTENDERS = OURS | PEERS
