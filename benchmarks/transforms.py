"""grad, hvp and hessian of small programs, beside PyTorch eager and HIPS autograd.

Run with `python -m benchmarks.transforms`. Every library runs the same source on float64, and goes
from NumPy arrays to NumPy arrays.
"""

import time
import timeit
from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np
import torch

import autograd_nn as ag

rng = np.random.default_rng(0)


def polynomial(xp, constant):
    return lambda x: 3 * x**3 - 2 * x**2 + xp.sin(x) * x


def rosenbrock(xp, constant):
    return lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


FEATURES, SIGNS = rng.normal(size=(50, 8)), rng.choice([-1.0, 1.0], 50)


def logistic_regression(xp, constant):
    features, signs = constant(FEATURES), constant(SIGNS)
    return lambda w: xp.mean(xp.log(1 + xp.exp(-signs * (features @ w)))) + 0.1 * xp.sum(w * w)


def tiny_network(xp, constant):
    features, targets = constant(FEATURES[:, :3]), constant(SIGNS)

    def loss(p):
        hidden = xp.tanh(features @ p[:12].reshape(3, 4) + p[12:16])
        return xp.mean((hidden @ p[16:] - targets) ** 2)

    return loss


def pendulum(xp, constant):
    def final_energy(state):
        angle, speed = state[0], state[1]
        for _ in range(20):
            speed = speed - 0.1 * xp.sin(angle)
            angle = angle + 0.1 * speed
        return speed**2 / 2 - xp.cos(angle)

    return final_energy


def gaussian_process(xp, constant):
    times = np.linspace(0, 1, 10)
    gaps, eye, y = map(constant, ((times - times[:, None]) ** 2, np.eye(10), np.sin(6 * times)))

    def negative_log_likelihood(p):
        kernel = xp.exp(p[0] - gaps * xp.exp(p[1])) + xp.exp(p[2]) * eye
        return y @ xp.linalg.solve(kernel, y) + xp.linalg.slogdet(kernel)[1]

    return negative_log_likelihood


SHAPES = {
    polynomial: (),
    rosenbrock: (10,),
    logistic_regression: (8,),
    tiny_network: (20,),
    pendulum: (2,),
    gaussian_process: (3,),
}


def ours(program, x, v):
    f = program(np, np.asarray)
    return {
        "grad": [partial(ag.grad(f), x)],
        "hvp": [partial(ag.hvp, f, (x,), (v,))],
        "hessian": [partial(ag.hessian(f), x)],
    }


def hips(program, x, v):
    f = program(anp, np.asarray)
    return {
        "grad": [partial(autograd.grad(f), x)],
        "hvp": [lambda: autograd.make_hvp(f)(x)[0](v)],
        "hessian": [partial(autograd.hessian(f), x)],
    }


def pytorch(program, x, v):
    f = program(torch, torch.from_numpy)

    def grad():
        leaf = torch.from_numpy(x).requires_grad_()
        return torch.autograd.grad(f(leaf), leaf)[0].numpy()

    def hvp():
        leaf = torch.from_numpy(x).requires_grad_()
        (gradient,) = torch.autograd.grad(f(leaf), leaf, create_graph=True)
        return torch.autograd.grad(gradient, leaf, torch.from_numpy(v))[0].numpy()

    def hessian(vectorize):
        return torch.autograd.functional.hessian(
            f, torch.from_numpy(x), vectorize=vectorize
        ).numpy()

    return {"grad": [grad], "hvp": [hvp], "hessian": [partial(hessian, b) for b in (False, True)]}


def microseconds(libraries, rounds=15):
    """Each library's best time, by the best of its ways. They take turns, to share any noise."""
    best = [np.inf] * len(libraries)
    for _ in range(rounds):
        for i, ways in enumerate(libraries):
            for call in ways:
                best[i] = min(best[i], timeit.timeit(call, timer=time.perf_counter, number=10) / 10)
    return [1e6 * seconds for seconds in best]


def main():
    torch.set_num_threads(1)  # Arrays this small only lose by threads.
    print("| program | transform | autograd_nn µs | PyTorch µs | HIPS µs | ours / faster peer |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for program, shape in SHAPES.items():
        x, v = (np.asarray(rng.normal(size=shape)) for _ in range(2))
        libraries = [library(program, x, v) for library in (ours, pytorch, hips)]
        for transform in ("grad", "hvp", "hessian"):
            calls = [library[transform] for library in libraries]
            first, *others = (call() for ways in calls for call in ways)
            for other in others:
                np.testing.assert_allclose(first, other, rtol=1e-8, atol=1e-10)
            own, *peers = microseconds(calls)
            times = " | ".join(f"{t:.0f}" for t in (own, *peers))
            name = program.__name__.replace("_", " ")
            print(f"| {name} | {transform} | {times} | {own / min(peers):.2f} |")


if __name__ == "__main__":
    main()
