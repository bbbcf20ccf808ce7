"""The workloads in JAX: channels last, one jitted step, and donated buffers."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.workloads import LEARNING_RATES, Workload, batches, initial_weights

ACTIVATIONS = {"ReLU": jax.nn.relu, "Tanh": jnp.tanh, "Sigmoid": jax.nn.sigmoid}


def forward(layers: Any, params: Any, x: Any, moments: Any, prefix: str = "") -> Any:
    """`moments` collects BatchNorm's statistics in training, and is None for inference."""
    for i, (name, *args) in enumerate(layers):
        key = f"{prefix}{i}."
        weight, bias = params.get(key + "weight"), params.get(key + "bias")
        if name == "Linear":
            x = x @ weight + bias
        elif name == "Conv2d":
            stride, padding, groups = args[3], args[4], args[6]
            x = bias + lax.conv_general_dilated(
                *(x, weight, (stride, stride), [(padding, padding)] * 2),
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=groups,
            )
        elif name.startswith("BatchNorm"):
            axes = tuple(range(x.ndim - 1))
            mean, variance = x.mean(axes), x.var(axes)
            moments[key] = jnp.stack([mean, variance])
            x = (x - mean) * (weight * lax.rsqrt(variance + 1e-5)) + bias
        elif name == "MaxPool2d" and moments is None:
            window = (1, args[0], args[0], 1)
            x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
        elif name.endswith("Pool2d"):
            # reduce_window is the faster form for inference, and a reshape for training.
            (count, height, width, channels), size = x.shape, args[0]
            x = x.reshape(count, height // size, size, width // size, size, channels)
            x = x.max((2, 4)) if name == "MaxPool2d" else x.mean((2, 4))
        elif name == "Flatten":
            x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        elif name == "Residual":
            x = x + forward(args[0], params, x, moments, key + "inner.")
        else:
            x = ACTIVATIONS[name](x)
    return x


def jitted_step(workload: Workload) -> Any:
    params = {
        key: jnp.array(value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T)
        for key, value in initial_weights(workload.layers).items()
    }
    data = [
        (jnp.array(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x), jnp.array(y))
        for x, y in batches(workload)
    ]
    if not workload.optimizer:
        infer = jax.jit(lambda params, x: forward(workload.layers, params, x, None))
        return lambda x, y: float(np.asarray(infer(params, x))[0, 0]), data

    def loss_of(params: Any, x: Any, y: Any) -> Any:
        moments: dict[str, Any] = {}
        out = forward(workload.layers, params, x, moments)
        if workload.loss == "mse_loss":
            return jnp.mean((out - y) ** 2), moments
        return -jnp.take_along_axis(jax.nn.log_softmax(out), y[:, None], 1).mean(), moments

    rate, each = LEARNING_RATES[workload.optimizer], jax.tree.map

    def train(state: Any, x: Any, y: Any) -> Any:
        params, running, mean, square, count = state
        (loss, moments), grads = jax.value_and_grad(loss_of, has_aux=True)(params, x, y)
        running = each(lambda old, new: 0.9 * old + 0.1 * new, running, moments)
        if workload.optimizer == "Adam":
            count += 1
            mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
            square = each(lambda v, g: 0.999 * v + 0.001 * g * g, square, grads)
            first, second = 1 / (1 - 0.9**count), 1 / (1 - 0.999**count)
            grads = each(lambda m, v: m * first / (jnp.sqrt(v * second) + 1e-8), mean, square)
        return (each(lambda p, g: p - rate * g, params, grads), running, mean, square, count), loss

    train = jax.jit(train, donate_argnums=0)
    state = (params, loss_of(params, *data[0])[1], None, None, None)
    if workload.optimizer == "Adam":
        state = (*state[:2], *(each(jnp.zeros_like, params) for _ in range(2)), jnp.float32(0))

    def step(x: Any, y: Any) -> float:
        nonlocal state
        state, loss = train(state, x, y)
        return float(loss)

    return step, data
