"""A pretrained ResNet-18: classify a photo, see which pixels decided, and fine-tune the head.

Look for Grad-CAM to light up the flowers, while the plain gradient by pixel is noisy, and for the
new head to tell crops of two photos apart within a few epochs. The weights are
timm/resnet18.a1_in1k (Wightman, Touvron and Jégou); with --quick they are random and mean nothing.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure
from _resnet import resnet18
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

import autograd_nn as ag
from autograd_nn import nn, optim, viz
from autograd_nn.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("--weights", type=Path, metavar="DIR", help="holds model.safetensors")
parser.add_argument("--photo", type=Path, metavar="FILE", help="by default scikit-learn's flower")
parser.add_argument("--labels", type=Path, metavar="FILE", help="1,000 class names, one a line")
options = parse_options(__doc__, parser)

model = resnet18().eval().requires_grad_(False)
if options.weights:
    model.load_state_dict(ag.load(options.weights / "model.safetensors"))
elif not options.quick:
    model.load_state_dict(ag.load(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

if options.labels:
    names = options.labels.read_text(encoding="utf-8").splitlines()
    if len(names) != 1000:
        parser.error(f"{options.labels} has {len(names)} lines; it needs one for each of 1,000.")
else:
    names = [f"class {index}" for index in range(1000)]
    print("The weights come without class names, so these are ImageNet's indices; see --labels.")


def as_batch(pictures):
    """(N, H, W, 3) bytes as (N, 3, H, W), standardised as the network's training images were."""
    standard = (np.asarray(pictures) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return standard.astype(np.float32).transpose(0, 3, 1, 2)


# Classify.
samples = [load_sample_image(name) for name in ("flower.jpg", "china.jpg")]
photo = Image.open(options.photo) if options.photo else Image.fromarray(samples[0])
side = 64 if options.quick else 224
photo = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (side, side))
x = ag.Tensor(as_batch([photo]), requires_grad=True)
outputs, gradients = [], []
with model.layer4.register_forward_hook(lambda module, args, output: outputs.append(output)):
    logits = model(x)[0]
(feature_maps,) = outputs
feature_maps.register_hook(gradients.append)
probabilities = F.softmax(logits).numpy()
ranked = np.argsort(-probabilities)
for index in ranked[:5]:
    print(f"{probabilities[index]:6.1%}  {names[index]}")

# The saliency of a pixel is how strongly the winning score depends on it.
logits[ranked[0]].backward()
saliency = abs(x.grad[0]).max(axis=0).numpy()
# Grad-CAM (Selvaraju and others) adds up the last feature maps, each weighted by its mean gradient.
importance = gradients[0].mean(axis=(2, 3), keepdims=True)
evidence = F.relu((importance * feature_maps).sum(axis=1))[0].numpy()


# Fine-tune. Training crops come from each photo's left half, and validation crops from its right.
def features_of_crops(half, count, size=64):
    rng = np.random.default_rng(options.seed)
    labels = np.arange(count) % 2
    crops = []
    for label in labels:
        part = np.split(samples[label], 2, axis=1)[half]
        top, left = rng.integers(np.subtract(part.shape[:2], size))
        crops.append(part[top : top + size, left : left + size])
    # All but the head is frozen, so each crop goes through it only once.
    return ag.predict(model[:-1], as_batch(crops)), labels


count = 8 if options.quick else 200
training, validation = features_of_crops(0, count), features_of_crops(1, count)
model.fc = nn.Linear(512, 2)
optimizer = optim.Adam(model.fc.parameters(), lr=1e-3)
history = ag.fit(
    model.fc,
    optimizer,
    F.cross_entropy,
    training,
    epochs=10,
    batch_size=20,
    validation=validation,
    metrics="accuracy",
)
print(f"The new head gets {history['val_accuracy'][-1]:.1%} of the validation crops right.")

figure, ((plain, pixels), (regions, curves)) = plt.subplots(
    2, 2, figsize=(9, 8), layout="constrained"
)
plain.imshow(photo)
plain.set_title(f"{names[ranked[0]]}: {probabilities[ranked[0]]:.0%}", parse_math=False)
pixels.imshow(gaussian_filter(saliency, 2), cmap="inferno")
pixels.set_title("Saliency: gradient by pixel, smoothed")
extent = regions.imshow(photo.convert("L"), cmap="gray").get_extent()
regions.imshow(evidence, cmap="inferno", alpha=0.6, extent=extent, interpolation="bicubic")
regions.set_title("Saliency: Grad-CAM")
for ax in (plain, pixels, regions):
    ax.set_axis_off()
viz.plot_curves(history, curves).set_title("Fine-tuning the head")
save_figure(figure, options, "resnet18")
