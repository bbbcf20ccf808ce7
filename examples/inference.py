"""Inference with the three trained networks of Saitoh's Deep Learning from Scratch.

Look for: exactly 9352, 9890 and 9935 right answers with --weights, and the cells off the diagonal
emptying as convolution and depth are added. docs/syllabus-cnns.md says where the weights are from.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure
from _networks import trained, weights_parser

import autograd_nn as ag
from autograd_nn import viz
from autograd_nn.nn import functional as F

options = parse_options(__doc__, weights_parser())
train, (x_test, y_test) = load_digits(options)

# The last layer's activation is the identity. Softmax turns its scores into probabilities without
# changing their order, and stays finite where exp() alone would overflow.
print("softmax([1010, 1000, 990]) =", F.softmax([[1010.0, 1000.0, 990.0]], 1).numpy()[0])
if not options.weights:
    print("Without --weights, each network trains for one epoch and will not match the book's.")

references = {"mlp": 9352, "simple_cnn": 9890, "deep_cnn": 9935}
figure, axes = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
for ax, (name, reference) in zip(axes, references.items(), strict=True):
    model = trained(name, options, train)
    scores = ag.predict(model, x_test, batch_size=100)
    right = np.sum(scores.argmax(axis=1) == y_test)
    print(f"{name}: {right} of {len(y_test)} right   the book's weights: {reference} of 10000")

    # Batches are for speed: an image gets the same answer on its own.
    with ag.no_grad():
        alone = F.softmax(model(x_test[:1]), 1)[0]
    gap = abs(alone - F.softmax(scores, 1)[0]).max()
    print(f"  The first image is a {alone.argmax():d} with probability {alone.max():.4f};", end=" ")
    print(f"in a batch that differs by {gap:.0e}.")
    viz.plot_confusion_matrix(y_test, scores, ax).set_title(f"{name}: {right} right")

save_figure(figure, options, "inference")
