"""What the ranks of test_parallel.py run: python -m tests.training.ranks SCENE FOLDER."""

import os
import sys
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import nn, optim, training
from autograd_nn.kernels.pool import thread_count
from autograd_nn.nn import functional as F
from tests.training.problems import blobs, network


class Heads(nn.Module):
    def __init__(self):
        self.first, self.second, self.unused = (nn.Linear(4, 3, dtype=float) for _ in range(3))

    def forward(self, x):
        return self.first(x), self.second(x), np.where([True, False], self.first(x)[:, :2], -np.inf)


def comparable_runs(seed):
    """Batches of 7 rows split 3 to 4, and the last has one row, so one rank gets none."""

    def run(model, loss, optimizer=None, **options):
        optimizer = optimizer or optim.AdamW(model.parameters(), 0.01)
        arguments = (model, optimizer, loss, blobs(50), 3, 7)
        history = ag.fit(*arguments, validation=blobs(21, seed=1), **options)
        return {**model.state_dict(), **history}

    def penalised(output, y):
        plain = F.cross_entropy(output, y, weight=[1.0, 5.0, 0.2])
        return plain + 0.1 * (model[0].weight ** 2).sum()

    def of_all(outputs, y):
        masked = np.exp(outputs[2]).mean()
        return F.cross_entropy(outputs[0] + outputs[1], y, reduction="sum") + masked

    results = {"plain": run(network(seed, dtype=float), F.cross_entropy, metrics="accuracy")}
    results["compiled"] = run(network(seed, dtype=float), F.cross_entropy, compile=True)
    model = network(seed, dtype=float)
    results["penalised"] = run(model, penalised, clip=0.3)
    results["heads"] = run(Heads(), of_all)
    weighted = nn.CrossEntropyLoss(weight=[1.0, 5.0, 0.2], ignore_index=0)
    average = optim.swa_utils.AveragedModel(model := network(seed, dtype=float))
    results["accumulated"] = run(model, weighted, accumulate=3, average=average)
    results["average"] = average.state_dict()
    results["joined"] = run(model := network(seed, dtype=float), penalised, accumulate=3)
    model = network(seed, dtype=float)
    search = optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")
    results["searched"] = run(model, penalised, search, accumulate=8)
    return results


def stateful_run(epochs, seed, **options):
    model = network(seed, batch_norm=True, dropout=0.3)
    optimizer = optim.Adam(model.parameters(), 0.01)
    history = ag.fit(model, optimizer, F.cross_entropy, blobs(51), epochs, 8, **options)
    return {**model.state_dict(), **history}


def dropout_masks():
    masks = []

    class Dropping(nn.Linear):
        def forward(self, x):
            masks.append(F.dropout(np.ones(64)).numpy() > 0)
            return super().forward(x)

    model = Dropping(4, 3)
    ag.fit(model, optim.SGD(model.parameters()), F.cross_entropy, blobs(8), 2, 4, shuffle=False)
    ag.fit(model, optim.SGD(model.parameters()), F.cross_entropy, blobs(8), 1, 4, accumulate=2)
    return masks


def succeed(rank, folder):
    writes, replace = [], os.replace
    os.replace = lambda draft, path: (writes.append(Path(path).name), replace(draft, path))
    # Only the first rank's seed may matter.
    results = {"runs": comparable_runs(seed=rank), "unbroken": stateful_run(4, rank)}
    stateful_run(2, rank, checkpoint=folder / "run")
    results["resumed"] = stateful_run(4, 99, checkpoint=folder / "run", resume=True)
    results["stopped"] = stateful_run(4, 0, callbacks=[lambda run: run.rank == 1 and run.stop()])
    results["alone"] = stateful_run(1, rank, parallel=False)
    results |= {"writes": writes.count("run"), "masks": dropout_masks(), "threads": thread_count()}
    ag.save(results, folder / f"rank{rank}")


def fail_inside(rank, folder):
    try:
        stateful_run(3, 0, callbacks=[lambda run: 1 / (1 - rank)])
    except ZeroDivisionError:
        stateful_run(3, 0)


def fail_between(rank, folder):
    stateful_run(1, 0)
    stateful_run(1 // (1 - rank), 0)


def fail_before(rank, folder):
    stateful_run(1 // (1 - rank), 0, callbacks=[training.EarlyStopping(monitor="loss")])


def fail_before_with_mpi_started(rank, folder):
    from mpi4py import MPI

    MPI.COMM_WORLD.barrier()
    fail_before(rank, folder)


def differ_in_data(rank, folder):
    model = network()
    ag.fit(model, optim.SGD(model.parameters()), F.cross_entropy, blobs(seed=rank))


if __name__ == "__main__":
    own_rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    globals()[sys.argv[1]](own_rank, Path(sys.argv[2]))
