"""Gradient clipping: a run that diverges without it.

Look for: without clipping, one large gradient makes a step that gives a larger gradient, until the
loss overflows. From the same weights and batches, every kind of clipping learns. The network is a
deep one that reproduces its input, with a learning rate that is too large for it.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure

import autograd_nn as ag
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
(x, _), (x_test, _) = load_digits(options, flat=True)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")

methods = {
    "no clipping": lambda model: None,
    "global norm": partial(nn.utils.clip_grad_norm_, max_norm=2.0),
    "by value": partial(nn.utils.clip_grad_value_, clip_value=0.01),
    "per layer, Frobenius": partial(nn.utils.clip_grad_per_layer_, max_norm=1.0),
    "per layer, spectral": partial(nn.utils.clip_grad_per_layer_, max_norm=1.0, norm="spectral"),
}
baseline = F.half_sum_of_squares(np.broadcast_to(x.mean(axis=0), x_test.shape), x_test)
print(f"Always giving the mean image has a test loss of {baseline:.1f}.")
for name, clip in methods.items():
    ag.manual_seed(options.seed)
    model = nn.MLP([784, 100, 100, 100, 784], "leaky_relu")
    optimizer = optim.SGD(model.parameters(), lr=0.2)
    losses = []
    for (images,) in data.DataLoader((x,), batch_size=100, shuffle=True):
        with np.errstate(over="ignore", invalid="ignore"):
            loss = F.half_sum_of_squares(model(images), images)
        if not np.isfinite(loss):
            print(f"{name:22} the loss is {loss:g} at step {len(losses) + 1}")
            break
        losses.append(loss.item())
        optimizer.zero_grad()
        loss.backward()
        clip(model)
        optimizer.step()
    else:
        result = ag.evaluate(model, F.half_sum_of_squares, (x_test, x_test))
        print(f"{name:22} test loss {result['loss']:.1f} after {len(losses)} steps")
    left.semilogy(range(1, len(losses[:10]) + 1), losses[:10], ".-", label=name)
    right.plot(range(1, len(losses) + 1), losses, linewidth=1)

left.set(xlabel="step", ylabel="loss", title="the first steps")
left.legend()
right.set(xlabel="step", ylabel="loss", title="one epoch", ylim=(0, 60))
save_figure(figure, options, "clipping")
