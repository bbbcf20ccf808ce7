"""Data-parallel training: mpiexec --bind-to none -n 2 python examples/data_parallel.py

Run it with and without mpiexec, and look at the printed losses: they agree up to rounding, as the
ranks share out the same batches. Nothing below mentions MPI.
"""

import argparse
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
parser.add_argument("--out", type=Path, default="output")
parser.add_argument("--resume", action="store_true", help="continue an interrupted run")
args = parser.parse_args()

# Every rank needs the same data, so whatever makes or splits it has a seed.
rng = np.random.default_rng(0)
x = rng.normal(size=(1000 if args.quick else 50_000, 32)).astype(np.float32)
y = (np.tanh(x @ rng.normal(size=(32, 16)) / 4) @ rng.normal(size=(16, 10))).argmax(1)
training, validation = data.split((x, y), 0.1, seed=0)

ag.manual_seed(0)
model = nn.MLP([32, 256, 256, 10])


def report(run):
    if run.rank == 0:
        loss, accuracy = run.history["loss"][-1], run.history["val_accuracy"][-1]
        print(f"epoch {run.epoch}: loss {loss:.4f}, validation accuracy {accuracy:.1%}")


ag.fit(
    model,
    optim.Adam(model.parameters()),
    F.cross_entropy,
    training,
    epochs=3 if args.quick else 10,
    batch_size=255,  # for all ranks together; it need not divide evenly
    validation=validation,
    metrics="accuracy",
    callbacks=[report],
    checkpoint=args.out / "data_parallel.safetensors",
    resume=args.resume,
    overwrite=not args.resume,
    progress=False,
)
