"""Fewer bits: weights and checkpoints in float16.

Look for: files of half the size, with the same accuracy. Rounding to 11 significant bits moves the
scores by far less than the lead of the best class, so hardly any answer changes.
After Saitoh, Deep Learning from Scratch, chapter 8.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure
from _networks import NETWORKS, trained, weights_parser

import autograd_nn as ag

options = parse_options(__doc__, weights_parser())
train, (x_test, y_test) = load_digits(options)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained", sharey=True)
for ax, name in zip(axes, NETWORKS, strict=True):
    model = trained(name, options, train)
    scores, summary = {}, []
    for dtype in ["float32", "float16"]:
        path = options.out / f"{name}_{dtype}.safetensors"
        ag.save(model.astype(dtype).state_dict(), path)
        # Few CPUs compute in float16, so the rounded weights go back into a float32 network.
        restored = NETWORKS[name]()
        restored.load_state_dict(ag.load(path))
        scores[dtype] = ag.predict(restored, x_test, batch_size=100)
        accuracy = np.mean(scores[dtype].argmax(axis=1) == y_test)
        summary.append(f"{dtype}: {accuracy:.2%} in {path.stat().st_size / 1000:,.0f} kB")
    changed = np.sum(scores["float32"].argmax(axis=1) != scores["float16"].argmax(axis=1))
    print(f"{name:11}", *summary, f"changed answers: {changed}", sep="   ")

    second, best = np.sort(scores["float32"], axis=1)[:, -2:].T
    error = np.abs(scores["float16"] - scores["float32"]).max(axis=1)
    bins = np.geomspace(1e-5, 100, 60)
    ax.hist(error, bins, alpha=0.7, label="largest change in a score")
    ax.hist(best - second, bins, alpha=0.7, label="lead of the best class")
    ax.set(xscale="log", yscale="log", xlabel="score", title="\n".join([name, *summary]))

axes[0].set_ylabel("test images")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
save_figure(figure, options, "float16")
