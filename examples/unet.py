"""A U-Net (Ronneberger, Fischer and Brox, 2015) labels each pixel with the digit that it is in.

Look for whole strokes to get one colour, which takes the wide view of the lowest level, and for
their edges to be sharp, which takes the skip connections. Digits that touch are told apart.
"""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure
from matplotlib.colors import ListedColormap

import autograd_nn as ag
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
rng = np.random.default_rng(options.seed)
count, widths, epochs = (16, [4, 4], 1) if options.quick else (8000, [16, 32, 48, 64], 5)
BACKGROUND = 10


def scenes(digits, labels, count):
    """Noisy (N, 1, 32, 48) images of two digits each, and (N, 32, 48) masks of their pixels."""
    images, masks = np.zeros((count, 32, 48), np.float32), np.full((count, 32, 48), BACKGROUND)
    for image, mask in zip(images, masks, strict=True):
        for left in (rng.integers(4), rng.integers(16, 21)):
            i, top = rng.integers(len(digits)), rng.integers(5)
            place = np.s_[top : top + 28, left : left + 28]
            image[place] = np.maximum(image[place], digits[i, 0])
            mask[place][digits[i, 0] > 0.5] = labels[i]
    return (images + 0.15 * rng.standard_normal(images.shape, np.float32))[:, None], masks


def block(inputs, outputs):
    layers = []
    for channels in (inputs, outputs):
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.GroupNorm(4, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """From (N, 1, H, W) images to (N, classes, H, W) logits. Each level halves the sides."""

    def __init__(self, widths, classes):
        pairs = list(pairwise(widths))
        self.first = block(1, widths[0])
        self.down = [block(narrow, wide) for narrow, wide in pairs]
        self.up = [block(narrow + wide, narrow) for narrow, wide in reversed(pairs)]
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x):
        x, skipped = self.first(x), []
        for level in self.down:
            skipped.append(x)
            x = level(F.max_pool2d(x, 2))
        for level in self.up:
            x = level(np.concatenate([skipped.pop(), self.upsample(x)], axis=1))
        return self.head(x)


training, test = load_digits(options)
training, (images, masks) = scenes(*training, count), scenes(*test, count // 4)
# A mask moves with its image, by whole labels, and what comes into view is background.
moves = data.RandomRotation(12, mask_fill=BACKGROUND), data.RandomShift(2, mask_fill=BACKGROUND)
loader = data.DataLoader(training, 16, shuffle=True, transform=data.Compose(moves))

# Most pixels are background, which is easy to learn and would drown the rest.
loss = nn.CrossEntropyLoss(weight=[1.0] * 10 + [0.2])
model = UNet(widths, classes=11)
optimizer = optim.AdamW(model.parameters(), lr=1e-3)
schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))
ag.fit(model, optimizer, loss, loader, epochs, scheduler=schedule, scheduler_interval="step")

found = ag.predict(model, images).argmax(axis=1)
overlaps = [
    ((found == digit) & (masks == digit)).sum() / ((found == digit) | (masks == digit)).sum()
    for digit in np.unique(masks[masks != BACKGROUND])
]
print(f"On the test scenes the digits' mean intersection over union is {np.mean(overlaps):.2f}.")

figure, rows = plt.subplots(3, 4, figsize=(11, 5.2), layout="constrained")
colours = {"cmap": ListedColormap([*plt.get_cmap("tab10").colors, "white"]), "vmin": -0.5}
for (top, middle, bottom), image, mask, guess in zip(rows.T, images, masks, found, strict=False):
    top.imshow(image[0], cmap="gray_r")
    middle.imshow(mask, **colours, vmax=10.5)
    shown = bottom.imshow(guess, **colours, vmax=10.5)
for ax, name in zip(rows[:, 0], ["image", "true mask", "U-Net"], strict=True):
    ax.set_ylabel(name)
plt.setp(rows, xticks=[], yticks=[])
figure.colorbar(shown, ax=rows, ticks=range(10), label="digit")
save_figure(figure, options, "unet")
