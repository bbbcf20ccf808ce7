"""The GPT and the LSTM in JAX: one jitted step with donated buffers, and `lax.scan` over time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks import models_written as written
from benchmarks.models_written import GPT, LSTM, Batches

Params = dict[str, jax.Array]
each = jax.tree.map


def _params(tables: dict[str, Any], others: dict[str, Any]) -> Params:
    """From shapes under PyTorch's keys. Matrices other than tables are kept as (in, out)."""
    params = {name: written.initial_weight(name, shape) for name, shape in tables.items()}
    params |= {name: written.initial_weight(name, shape).T for name, shape in others.items()}
    return each(jnp.array, params)


def _layer(name: str, *shape: int) -> dict[str, Any]:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _linear(params: Params, name: str, x: jax.Array) -> jax.Array:
    return x @ params[f"{name}.weight"] + params[f"{name}.bias"]


def _norm(params: Params, name: str, x: jax.Array) -> jax.Array:
    unit = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return unit * params[f"{name}.weight"] + params[f"{name}.bias"]


def _training(
    logits_of: Callable[[Params, jax.Array], jax.Array],
    update: Callable[..., Any],
    state: tuple[Any, ...],
    clip: float,
    batches: Batches,
) -> Any:
    def loss_of(params: Params, x: jax.Array, y: jax.Array) -> jax.Array:
        scores = jax.nn.log_softmax(logits_of(params, x))
        return -jnp.take_along_axis(scores, y.reshape(-1, 1), 1).mean()

    def train(state: Any, x: jax.Array, y: jax.Array) -> Any:
        loss, grads = jax.value_and_grad(loss_of)(state[0], x, y)
        norm = jnp.sqrt(sum(jnp.vdot(g, g) for g in grads.values()))
        return update(each(lambda g: g * jnp.minimum(1, clip / (norm + 1e-6)), grads), *state), loss

    jitted = jax.jit(train, donate_argnums=0)

    def step(x: jax.Array, y: jax.Array) -> float:
        nonlocal state
        state, loss = jitted(state, x, y)
        return float(loss)

    return step, each(jnp.array, batches)


def gpt() -> Any:
    words, width, heads = GPT["words"], GPT["width"], GPT["heads"]
    shapes = _layer("norm", width) | _layer("head", words, width)
    blocks = [f"blocks.{i}." for i in range(GPT["layers"])]
    for at in blocks:
        shapes |= _layer(at + "norm_1", width) | _layer(at + "norm_2", width)
        shapes |= _layer(at + "qkv", 3 * width, width) | _layer(at + "merge", width, width)
        shapes |= _layer(at + "up", 4 * width, width) | _layer(at + "down", width, 4 * width)
    tables = {"words.weight": (words, width), "positions.weight": (GPT["length"], width)}

    def logits_of(params: Params, tokens: jax.Array) -> jax.Array:
        x = (params["words.weight"][tokens] + params["positions.weight"]).reshape(-1, width)
        for at in blocks:
            qkv = _linear(params, at + "qkv", _norm(params, at + "norm_1", x))
            q, k, v = qkv.reshape(*tokens.shape, 3, heads, -1).transpose(2, 0, 3, 1, 4)
            scores = q @ k.mT * q.shape[-1] ** -0.5
            scores = jnp.where(jnp.tri(tokens.shape[1], dtype=bool), scores, -jnp.inf)
            mixed = jax.nn.softmax(scores) @ v
            x += _linear(params, at + "merge", mixed.swapaxes(1, 2).reshape(x.shape))
            hidden = _linear(params, at + "up", _norm(params, at + "norm_2", x))
            x += _linear(params, at + "down", jax.nn.gelu(hidden, approximate=False))
        return _linear(params, "head", _norm(params, "norm", x))

    def adamw(grads: Params, params: Params, mean: Params, square: Params, count: Any) -> Any:
        count += 1
        mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
        square = each(lambda v, g: 0.999 * v + 0.001 * g * g, square, grads)
        first, second = 1 / (1 - 0.9**count), 1 / (1 - 0.999**count)
        moves = each(lambda m, v: m * first / (jnp.sqrt(v * second) + 1e-8), mean, square)
        params = each(lambda p, move: p - written.GPT_RATE * (move + 0.01 * p), params, moves)
        return params, mean, square, count

    params = _params(tables, shapes)
    state = (params, each(jnp.zeros_like, params), each(jnp.zeros_like, params), jnp.float32(0))
    batches = written.tokens(words, GPT["batch"], GPT["length"])
    return _training(logits_of, adamw, state, written.GPT_CLIP, batches)


def lstm() -> Any:
    words, width = LSTM["words"], LSTM["width"]
    shapes = _layer("head", words, width)
    for layer in range(LSTM["layers"]):
        for part in ("ih", "hh"):
            shapes[f"lstm.weight_{part}_l{layer}"] = (4 * width, width)
            shapes[f"lstm.bias_{part}_l{layer}"] = (4 * width,)

    def run_layer(params: Params, layer: int, x: jax.Array) -> jax.Array:
        def advance(state: Any, from_input: jax.Array) -> Any:
            h, c = state
            i, f, g, o = jnp.split(from_input + h @ params[f"lstm.weight_hh_l{layer}"], 4, -1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        bias = params[f"lstm.bias_ih_l{layer}"] + params[f"lstm.bias_hh_l{layer}"]
        zeros = jnp.zeros(x.shape[1:])
        return lax.scan(advance, (zeros, zeros), x @ params[f"lstm.weight_ih_l{layer}"] + bias)[1]

    def logits_of(params: Params, tokens: jax.Array) -> jax.Array:
        x = params["words.weight"][tokens]
        for layer in range(LSTM["layers"]):
            x = run_layer(params, layer, x)
        return _linear(params, "head", x.reshape(-1, width))

    def sgd(grads: Params, params: Params) -> Any:
        return (each(lambda p, g: p - written.LSTM_RATE * g, params, grads),)

    state = (_params({"words.weight": (words, width)}, shapes),)
    batches = written.tokens(words, LSTM["length"], LSTM["batch"])
    return _training(logits_of, sgd, state, written.LSTM_CLIP, batches)
