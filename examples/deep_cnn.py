"""A deep network of small filters, trained on augmented digits.

Look for: a test accuracy above the book's 99.35%; validation accuracy above training accuracy,
which is measured under dropout and augmentation; mistakes that a person might make too; and two
3x3 layers seeing the same 25 pixels as one 5x5 layer, with fewer parameters.
After Saitoh, Deep Learning from Scratch, chapter 8.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure
from _networks import deep_cnn

import autograd_nn as ag
from autograd_nn import data, nn, optim, viz
from autograd_nn.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR

parser = argparse.ArgumentParser()
parser.add_argument("--resume", action="store_true", help="continue from the checkpoint in --out")
options = parse_options(__doc__, parser)
train, (x_test, y_test) = load_digits(options)
train, validation = data.split(train, validation=1 / 12, seed=0)

epochs, batch_size = (4, 20) if options.quick else (20, 100)
augment = data.Compose([data.RandomRotation(10), data.RandomShift(2)])
loader = data.DataLoader(train, batch_size, shuffle=True, transform=augment)
model = deep_cnn()
optimizer = optim.AdamW(model.parameters(), lr=0.002, weight_decay=0.05)
# The rate rises for one epoch, and then falls to zero along a cosine.
warm_up = LinearLR(optimizer, start_factor=0.01, total_iters=len(loader))
decay = CosineAnnealingLR(optimizer, T_max=(epochs - 1) * len(loader))

history = ag.fit(
    model,
    optimizer,
    nn.CrossEntropyLoss(label_smoothing=0.1),
    loader,
    epochs,
    validation=validation,
    metrics=["accuracy"],
    scheduler=SequentialLR(optimizer, [warm_up, decay], milestones=[len(loader)]),
    scheduler_interval="step",
    checkpoint=options.out / "deep_cnn_checkpoint.safetensors",
    resume=options.resume,
    overwrite=not options.resume,
)
print(f"Validation accuracy after {epochs} epochs: {history['val_accuracy'][-1]:.2%}")

# Every setting above is fixed before the test set is used, here, on the last epoch's weights.
picked = ag.predict(model, x_test).argmax(axis=1)
wrong = np.flatnonzero(picked != y_test)
print(f"Test accuracy: {1 - len(wrong) / len(y_test):.2%}   the book's weights: 99.35%")

figure = plt.figure(figsize=(11, 7), layout="constrained")
panels = figure.subfigures(2, 2, height_ratios=[1, 1.15])

moves = {
    "rotate": data.RandomRotation(30),
    "shift": data.RandomShift(5),
    "crop": data.RandomCrop(20),
    "flip": data.RandomHorizontalFlip(),
}
copies = np.repeat(x_test[:1], 8, axis=0)
panels[0, 0].suptitle("the four moves; training uses milder rotations and shifts")
for row, (name, move) in zip(panels[0, 0].subplots(4, 8), moves.items(), strict=True):
    row[0].set_ylabel(name)
    for ax, image in zip(row, move(copies), strict=True):
        ax.imshow(image[0], "gray_r")
        ax.set(xticks=[], yticks=[])

# An output's gradient is zero at exactly the pixels that it does not see.
stacks = {"one 3x3": [3], "two 3x3": [3, 3], "one 5x5": [5]}
panels[0, 1].suptitle("the pixels that one output sees, with 16 channels")
for ax, (name, sizes) in zip(panels[0, 1].subplots(1, 3), stacks.items(), strict=True):
    stack = nn.Sequential(*[nn.Conv2d(16, 16, size, padding="same") for size in sizes])
    image = ag.Tensor(np.zeros((1, 16, 9, 9)), requires_grad=True)
    stack(image)[0, 0, 4, 4].backward()
    seen = image.grad.numpy()[0].any(axis=0)
    count = sum(parameter.size for parameter in stack.parameters())
    print(f"{name}: sees {seen.sum()} pixels with {count} parameters")
    ax.pcolormesh(seen, cmap="Blues", vmax=1.5, edgecolors="0.8", linewidth=0.5)
    ax.set(title=name, xlabel=f"{count} parameters", xticks=[], yticks=[], aspect=1)

ax = viz.plot_curves(history, panels[1, 0].subplots(), only="accuracy")
ax.set_ylim(None if options.quick else (0.96, 1))

panels[1, 1].suptitle(f"{len(wrong)} test mistakes: label → answer")
grid = panels[1, 1].subplots(5, 10, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
for ax, row in zip(grid.flat, wrong, strict=False):
    ax.imshow(x_test[row, 0], "gray_r")
    ax.set_title(f"{y_test[row]}→{picked[row]}", fontsize="small", pad=0)
save_figure(figure, options, "deep_cnn")
