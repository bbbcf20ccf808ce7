"""What `fit` costs over a bare loop, the estimators beside scikit-learn's, and MPI scaling.

python -m benchmarks.fit [--mnist DIR]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
from sklearn import datasets, model_selection, neural_network
from sklearn.exceptions import ConvergenceWarning

import autograd_nn as ag
import autograd_nn.sklearn
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def race(contestants, repeats):
    """Each one's median time and its result, taking turns after a warm-up."""
    results = [contestant() for contestant in contestants]
    rounds = [[timed(contestant)[0] for contestant in contestants] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)], results


def noise(rows, *shape):
    rng = np.random.default_rng(0)
    return rng.random((rows, *shape), np.float32), rng.integers(10, size=rows)


def two_layer():
    ag.manual_seed(0)
    model = nn.MLP([784, 50, 10])
    return model, optim.SGD(model.parameters(), lr=0.01)


def bare_loop(x, y, epochs, compile):
    model, optimizer = two_layer()

    def step(inputs, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss

    step = ag.compile(step) if compile else step
    loader = data.DataLoader((x, y), 100, shuffle=True)
    return [np.mean([step(*batch).item() for batch in loader]) for _ in range(epochs)]


def with_fit(x, y, epochs, compile):
    arguments = (*two_layer(), F.cross_entropy, (x, y), epochs, 100)
    return ag.fit(*arguments, compile=compile, progress=False)["loss"]


def overhead():
    x, y = noise(60_000, 784)
    epochs, steps = 2, 1200
    print("| two_layer | bare loop, µs a step | fit | extra |")
    print("| --- | --- | --- | --- |")
    for compile in (False, True):
        contestants = [partial(run, x, y, epochs, compile) for run in (bare_loop, with_fit)]
        (bare, fit), losses = race(contestants, 5)
        np.testing.assert_allclose(*losses, rtol=1e-4)
        print(
            f"| {'compiled' if compile else 'eager'} | {bare / steps * 1e6:.0f} "
            f"| {fit / steps * 1e6:.0f} | {fit / bare - 1:+.1%} |"
        )


def compare_estimators(name, x, x_test, y, y_test, repeats, **settings):
    """The regressor learns one-hot rows, so that it has an accuracy too."""
    for kind, target in (("MLPClassifier", y), ("MLPRegressor", np.eye(10, dtype=x.dtype)[y])):
        models = [
            getattr(library, kind)(random_state=0, **settings)
            for library in (neural_network, autograd_nn.sklearn)
        ]
        (theirs, ours), _ = race([partial(model.fit, x, target) for model in models], repeats)
        predictions = [model.predict(x_test) for model in models]
        scores = [np.mean((p.argmax(1) if p.ndim == 2 else p) == y_test) for p in predictions]
        # Two standard errors of the difference between two accuracies on this many rows.
        margin = 2 * np.sqrt(2 * scores[0] * (1 - scores[0]) / len(y_test))
        assert scores[1] > scores[0] - margin, f"{kind} on {name}: {scores}"
        cells = [
            f"{seconds:.2f} s, {model.n_iter_} epochs, {score:.2%}"
            for seconds, model, score in zip((theirs, ours), models, scores, strict=True)
        ]
        print(f"| {name}, {x.dtype} | {kind} | {' | '.join(cells)} | {theirs / ours:.1f}x |")


def estimators(mnist):
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("\n| data | estimator | scikit-learn | autograd_nn | speed-up |")
    print("| --- | --- | --- | --- | --- |")
    x, y = datasets.load_digits(return_X_y=True)
    for dtype in (np.float64, np.float32):
        parts = model_selection.train_test_split((x / 16).astype(dtype), y, random_state=0)
        compare_estimators("digits", *parts, repeats=3)
    if mnist:
        (x, y), (x_test, y_test) = data.mnist(mnist, download=False)
        for dtype in (np.float64, np.float32):
            images = [part.reshape(-1, 784).astype(dtype) for part in (x, x_test)]
            for name, epochs in (("MNIST, short", 6), ("MNIST, default", 200)):
                compare_estimators(name, *images, y, y_test, repeats=1, max_iter=epochs)


def cnn():
    layers = [nn.Conv2d(1, 30, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.MLP([4320, 100, 10]))


# For each: the model, the shape of a row, the batch size and the steps to time.
SCALING = {
    "two_layer, batch 100": (partial(nn.MLP, [784, 50, 10]), (784,), 100, 300),
    "wide, batch 1024": (partial(nn.MLP, [784, 512, 512, 10]), (784,), 1024, 20),
    "simple_cnn, batch 400": (cnn, (1, 28, 28), 400, 15),
}


def one_rank():
    results = {}
    for name, (build, shape, batch_size, steps) in SCALING.items():
        ag.manual_seed(0)
        model, ends = build(), []
        history = ag.fit(
            model,
            optim.SGD(model.parameters(), lr=0.01),
            F.cross_entropy,
            noise(batch_size * steps, *shape),
            4,
            batch_size,
            callbacks=[lambda run, ends=ends: ends.append((time.perf_counter(), run.rank))],
            progress=False,
            compile=True,
        )
        times, ranks = zip(*ends, strict=True)
        results[name] = np.median(np.diff(times)) / steps, history["loss"]
    if ranks[0] == 0:
        print(json.dumps(results))


def scaling():
    def launch(ranks, threads):
        command = ["mpiexec", "--bind-to", "none", "-n", str(ranks)]
        command += [sys.executable, "-m", __spec__.name, "--rank"]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        return json.loads(subprocess.check_output(command, env=environment))

    one, two, threaded = launch(1, 1), launch(2, 1), launch(1, 2)
    print("\n| ms a step | 1 rank, 1 thread | 2 ranks, 1 each | speed-up | 1 rank, 2 threads |")
    print("| --- | --- | --- | --- | --- |")
    for name in SCALING:
        np.testing.assert_allclose(two[name][1], one[name][1], rtol=1e-3)
        a, b, c = (1e3 * run[name][0] for run in (one, two, threaded))
        print(f"| {name} | {a:.2f} | {b:.2f} | {a / b:.2f}x | {c:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", metavar="DIR", help="a folder with MNIST's four IDX files")
    parser.add_argument("--rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank:
        one_rank()
        return
    overhead()
    estimators(arguments.mnist)
    if shutil.which("mpiexec"):
        scaling()
    else:
        print("\nThe scaling table needs mpiexec.")


if __name__ == "__main__":
    main()
