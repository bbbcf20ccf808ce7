"""Every feature, small and large, through each interface, beside its fastest peer.

    python -m benchmarks.width [words that a feature's name must contain]

Rows are sorted by our time over the peer's, the worst first. Peers are PyTorch eager, HIPS autograd
and scikit-learn. Compiled rows also face jax.jit wherever the same source runs in JAX.
"""

import contextlib
import statistics
import sys
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn import neural_network

import autograd_nn as ag
from autograd_nn import nn, optim
from benchmarks import ops, transforms, width_layers
from benchmarks.timing import median_ms, print_head, print_row
from benchmarks.width_training import training
from benchmarks.workloads import MAIN, build

SIZES = {"small": False, "large": True}
jax.config.update("jax_enable_x64", True)


def jitted(function, *arrays):
    """A peer that runs `function` under jax.jit, or none if JAX refuses it."""
    with contextlib.suppress(Exception):
        call = partial(jax.jit(function), *map(jnp.asarray, arrays))
        call()
        return {"jax.jit": lambda: jax.block_until_ready(call())}
    return {}


def numpy_functions(large):
    def make(name, job):
        def value_and_pullback(seed, *inputs):
            out, pullback = jax.vjp(partial(job.run, jnp), *inputs)
            return out, pullback(seed)

        seed, (eager, *peers) = ops.checked_steps(name, job)
        ours = {"eager": eager, "compiled": ops.ours(job, seed, compiled=True)}
        peers = dict(zip(("PyTorch", "HIPS"), peers, strict=False))
        return ours, peers | jitted(value_and_pullback, seed, *job.inputs)

    for name, job in (ops.jobs() if large else ops.jobs(10, 5)).items():
        yield name, partial(make, name, job)


def layers(large):
    def make(name, case):
        ours, theirs = width_layers.layer_steps(name, *case)
        return {"eager": ours, "compiled": ag.compile(ours)}, {"PyTorch": theirs}

    for name, case in width_layers.cases(large).items():
        yield name, partial(make, name, case)


def optimizers(large):
    def make(name):
        ours, *theirs = width_layers.optimizer_steps(name, large)
        forms = ("PyTorch", "PyTorch foreach", "PyTorch fused")
        return {"eager": ours}, dict(zip(forms, theirs, strict=False))

    for name in width_layers.OPTIMIZERS:
        yield name, partial(make, name)


def derivatives(large):
    def make(name, length):
        x, v = np.random.default_rng(0).normal(size=(2, length))
        (ours,), theirs, (hips,) = (
            library(transforms.rosenbrock, x, v)[name]
            for library in (transforms.ours, transforms.pytorch, transforms.hips)
        )
        f = transforms.rosenbrock(jnp, None)
        in_jax = {
            "grad": lambda x, v: jax.grad(f)(x),
            "hvp": lambda x, v: jax.jvp(jax.grad(f), (x,), (v,))[1],
            "hessian": lambda x, v: jax.hessian(f)(x),
        }
        peers = {"PyTorch": theirs[-1], "HIPS": hips} | jitted(in_jax[name], x, v)
        return {"transform": ours, "compiled": ag.compile(ours)}, peers

    for name, length in (("grad", 500_000), ("hvp", 500_000), ("hessian", 300)):
        yield name, partial(make, name, length if large else 10)


def whole_runs(large):
    workload = MAIN["wide" if large else "tiny"]
    batch, features = workload.input_shape
    rng = np.random.default_rng(0)
    x = rng.random((12_800 if large else 320, features), np.float32)
    y = rng.integers(workload.layers[-1][2], size=len(x))
    model, peer = build(nn, workload.layers), build(torch.nn, workload.layers)

    def fit():
        optimizer = torch.optim.Adam(peer.parameters(), fused=True)
        inputs, labels = torch.from_numpy(x), torch.from_numpy(y)

        def loop():
            for rows in torch.randperm(len(x)).split(batch):
                optimizer.zero_grad()
                loss = torch.nn.functional.cross_entropy(peer(inputs[rows]), labels[rows])
                loss.backward()
                optimizer.step()
                loss.item()

        arguments = (model, optim.Adam(model.parameters()), nn.functional.cross_entropy, (x, y))
        return {"fit": partial(ag.fit, *arguments, 1, batch, progress=False)}, {"PyTorch": loop}

    def predict():
        theirs = partial(torch.inference_mode()(peer), torch.from_numpy(x))
        return {"predict": partial(ag.predict, model, x)}, {"PyTorch": theirs}

    def estimator(name, method):
        target = y if name == "MLPClassifier" else y.astype(np.float32)
        pair = [getattr(m, name)(max_iter=3).fit(x, target) for m in (ag.sklearn, neural_network)]
        ours, theirs = (partial(getattr(m, method), x, *[target] * (method == "fit")) for m in pair)
        return {"estimator": ours}, {"scikit-learn": theirs}

    yield "one epoch", fit
    yield "prediction", predict
    for name in ("MLPClassifier", "MLPRegressor"):
        for method in ("fit", "predict"):
            yield f"{name}.{method}", partial(estimator, name, method)


def warm_ms(call):
    for _ in range(3):
        call()
    return median_ms(call, 0.15)


def main(words):
    warnings.simplefilter("ignore")
    rows = []
    for family in (numpy_functions, layers, optimizers, derivatives, whole_runs, training):
        for size, large in SIZES.items():
            for name, make in family(large):
                if words and not any(word in name for word in words):
                    continue
                ours, peers = make()
                times = {peer: warm_ms(call) for peer, call in peers.items()}
                for interface, call in ours.items():
                    rivals = [p for p in times if p != "jax.jit" or interface == "compiled"]
                    peer, ms = min(rivals, key=times.get), warm_ms(call)
                    rows.append((ms / times[peer], name, size, interface, ms, peer, times[peer]))

    print_head("feature", "size", "interface", "ms", "fastest peer", "its ms", "ratio")
    for ratio, name, size, interface, ms, peer, theirs in sorted(rows, reverse=True):
        print_row(name, size, interface, f"{ms:.3g}", peer, f"{theirs:.3g}", f"{ratio:.2f}")
    print_head("size", "interface", "rows", "geometric mean of the ratios", "rows above 1.25")
    for group in sorted({row[2:4] for row in rows}):
        ratios = [row[0] for row in rows if row[2:4] == group]
        slow = sum(ratio > 1.25 for ratio in ratios)
        print_row(*group, len(ratios), f"{statistics.geometric_mean(ratios):.2f}", slow)


if __name__ == "__main__":
    main(sys.argv[1:])
