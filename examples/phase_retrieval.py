"""Recover a complex wave from the intensities of its diffraction patterns.

A detector records |FFT|² and loses the phase. Behind a few random masks the intensities still fix
the wave, up to one overall phase (Candès, Li and Soltanolkotabi, 2015), and gradient descent on a
complex parameter finds it. In the figure, the ring is in the amplitude alone and the vortex in the
phase alone, and both come back from patterns that look like noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

import autograd_nn as ag
from autograd_nn import optim

options = parse_options(__doc__)
rng = np.random.default_rng(options.seed)

SIDE, MASKS, STEPS = (16, 8, 30) if options.quick else (96, 8, 400)
y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
amplitude = 0.4 + 0.6 * np.exp(-(((np.hypot(x, y) - 0.6) / 0.12) ** 2))
wave = amplitude * np.exp(1j * (np.arctan2(y, x) + 4 * (x**2 + y**2)))
masks = rng.choice([1, 1j, -1, -1j], (MASKS, SIDE, SIDE))


def diffracted(wave):
    return abs(np.fft.fft2(masks * wave, norm="ortho"))


def aligned(guess):
    """The guess, turned by the overall phase that no intensity can tell."""
    return guess * np.sign(np.vdot(guess, wave))


intensities = diffracted(wave) ** 2

guess = ag.Tensor(rng.normal(size=wave.shape) + 1j * rng.normal(size=wave.shape), True)
optimizer = optim.SGD([guess], lr=0.5 / MASKS, momentum=0.9)
errors = []
for step in range(STEPS + 1):
    optimizer.zero_grad()
    loss = np.sum((diffracted(guess) - np.sqrt(intensities)) ** 2)
    loss.backward()
    optimizer.step()
    errors.append(np.linalg.norm(aligned(guess.numpy()) - wave) / np.linalg.norm(wave))
    if step % (STEPS // 5) == 0:
        print(f"step {step:3}: loss {loss:9.3e}, relative error {errors[-1]:.1e}")

figure, axes = plt.subplots(2, 3, figsize=(10, 6.4), layout="constrained")
for row, name, field in zip(
    axes, ("true", "recovered"), (wave, aligned(guess.numpy())), strict=True
):
    row[1].imshow(abs(field), cmap="gray", vmin=0, vmax=1)
    row[2].imshow(np.angle(field), cmap="twilight", vmin=-np.pi, vmax=np.pi, interpolation="none")
    row[1].set(title=f"{name} amplitude", xticks=[], yticks=[])
    row[2].set(title=f"{name} phase", xticks=[], yticks=[])
axes[0, 0].imshow(np.fft.fftshift(intensities[0]), cmap="magma")
axes[0, 0].set(title=f"one of {MASKS} measured patterns", xticks=[], yticks=[])
axes[1, 0].semilogy(errors)
axes[1, 0].set(xlabel="step", ylabel="relative error")
save_figure(figure, options, "phase_retrieval")
