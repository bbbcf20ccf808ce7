"""L-BFGS, schedules, averages, accumulation and data sets in both libraries, for `width`.

    python -m benchmarks.width Adadelta LBFGS LR average accumulation loading

Each family yields a feature's name, and a function that gives our calls and the peers'.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import autograd_nn as ag
from autograd_nn import data, nn, optim

LIBRARIES = (nn, optim, ag.Tensor), (torch.nn, torch.optim, torch.tensor)


def _networks(large):
    """The same classifier in both libraries, and data for it."""
    features, width, rows = (784, 1024, 2048) if large else (8, 16, 64)
    ours, theirs = (
        m.Sequential(m.Linear(features, width), m.Tanh(), m.Linear(width, 10))
        for m in (nn, torch.nn)
    )
    ours.load_state_dict(theirs.state_dict())
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((rows, features), np.float32), rng.integers(10, size=rows)
    return ours, theirs, x, y


def _with_gradients(model):
    for parameter in model.parameters():
        parameter.grad = parameter.detach() * 1e-3
    return model.parameters()


def _adadelta(large):
    ours, theirs, _, _ = _networks(large)
    peer = partial(torch.optim.Adadelta, list(_with_gradients(theirs)))
    peers = {"PyTorch": peer().step, "PyTorch foreach": peer(foreach=True).step}
    return {"eager": optim.Adadelta(_with_gradients(ours)).step}, peers


def _lbfgs(large, line_search_fn):
    """20 moves from one start. The batch is small, so that the optimizer's own work shows."""
    *models, x, y = _networks(large)

    def make(model, nn, optim, tensor, compile=lambda f: f):
        start = {key: tensor(value.numpy()) for key, value in model.state_dict().items()}
        inputs, labels = tensor(x[:64]), tensor(y[:64])

        @compile
        def closure():
            model.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), labels, label_smoothing=0.5)
            loss.backward()
            return loss

        def run():
            model.load_state_dict(start)
            search = optim.LBFGS(model.parameters(), 0.1, 20, 1000, 0, 0, 100, line_search_fn)
            search.step(closure)
            assert next(iter(search.state.values()))["n_iter"] == 20

        return run

    ours = partial(make, models[0], *LIBRARIES[0])
    peer = make(models[1], *LIBRARIES[1])
    return {"eager": ours(), "compiled": ours(ag.compile)}, {"PyTorch": peer}


def _scheduled(large, name):
    """An update and then the schedule's step."""
    *models, _, _ = _networks(large)

    def make(model, nn, optim, tensor, **form):
        optimizer = optim.SGD(_with_gradients(model), 1e-3, momentum=0.9, **form)
        settings, metric = ((1e-3, 10**9), ()) if name == "OneCycleLR" else ((), (1.0,))
        schedule = getattr(optim.lr_scheduler, name)(optimizer, *settings)
        return lambda: (optimizer.step(), schedule.step(*metric))

    theirs = partial(make, models[1], *LIBRARIES[1])
    peers = {"PyTorch": theirs(), "PyTorch fused": theirs(fused=True)}
    return {"eager": make(models[0], *LIBRARIES[0])}, peers


def _average(large):
    def make(model, utils):
        average = utils.AveragedModel(model, multi_avg_fn=utils.get_ema_multi_avg_fn())
        return partial(average.update_parameters, model)

    ours, theirs, _, _ = _networks(large)
    update = make(ours, optim.swa_utils)
    peer = make(theirs, torch.optim.swa_utils)
    return {"eager": update, "compiled": ag.compile(update)}, {"PyTorch": peer}


def _accumulation(large, is_own_loss):
    """Ten epochs, with four batches in a step."""
    model, peer, x, y = _networks(large)
    size, epochs = len(x) // 16, 10
    inputs, labels = torch.from_numpy(x), torch.from_numpy(y)
    optimizer = torch.optim.Adam(peer.parameters(), fused=True)

    def loss_in(nn):
        if is_own_loss:
            return lambda out, y: nn.functional.cross_entropy(out, y) + 1e-3 * (out * out).mean()
        return nn.functional.cross_entropy

    def loop(loss_of):
        for _ in range(epochs):
            for group in torch.randperm(len(x)).split(4 * size):
                optimizer.zero_grad()
                for rows in group.split(size):
                    loss = loss_of(peer(inputs[rows]), labels[rows]) / 4
                    loss.backward()
                    loss.item()
                optimizer.step()

    arguments = (model, optim.Adam(model.parameters()), loss_in(nn), (x, y), epochs, size)
    fit = partial(ag.fit, *arguments, accumulate=4, progress=False)
    return {"fit": fit}, {"PyTorch": partial(loop, loss_in(torch.nn))}


def _epochs(dataset, peer_dataset):
    """One pass over each library's loader. PyTorch's worker starts once, outside the timing."""

    def epoch(loader):
        return lambda: sum(len(y) for _, y in loader)

    theirs = partial(torch.utils.data.DataLoader, peer_dataset, 64, shuffle=True)
    peers = {"PyTorch": theirs(), "PyTorch worker": theirs(num_workers=1, persistent_workers=True)}
    ours = epoch(data.DataLoader(dataset, 64, shuffle=True))
    return {"DataLoader": ours}, {name: epoch(loader) for name, loader in peers.items()}


def _items(large, kind):
    x = np.random.default_rng(0).random((4096, 3, 32, 32) if large else (256, 8), np.float32)
    y = np.arange(len(x))
    if kind != "TensorDataset":
        rows = x if kind == "arrays" else torch.from_numpy(x)
        dataset = list(zip(rows, y.tolist(), strict=True))
    else:
        dataset = torch.utils.data.TensorDataset(torch.from_numpy(x), torch.from_numpy(y))
    return _epochs(dataset, dataset)


class _Photos:
    """What torchvision's ImageFolder does with ToTensor."""

    def __init__(self, large):
        self.folder = tempfile.TemporaryDirectory()
        self.paths = [Path(self.folder.name, "a", f"{i}.jpg") for i in range(256)]
        self.paths[0].parent.mkdir()
        rng, side = np.random.default_rng(0), 224 if large else 16
        for path in self.paths:
            blobs = Image.fromarray(rng.integers(256, size=(14, 14, 3), dtype=np.uint8))
            blobs.resize((side, side)).save(path)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as file:
            pixels = torch.from_numpy(np.array(file.convert("RGB")))
        return pixels.permute(2, 0, 1).contiguous().float().div(255), 0


def _images(large):
    photos = _Photos(large)
    return _epochs(data.ImageFolder(photos.folder.name), photos)


def training(large):
    yield "Adadelta", partial(_adadelta, large)
    yield "LBFGS", partial(_lbfgs, large, None)
    yield "LBFGS strong Wolfe", partial(_lbfgs, large, "strong_wolfe")
    for name in ("OneCycleLR", "ReduceLROnPlateau"):
        yield name, partial(_scheduled, large, name)
    yield "EMA average", partial(_average, large)
    yield "accumulation", partial(_accumulation, large, False)
    yield "accumulation, own loss", partial(_accumulation, large, True)
    for kind in ("arrays", "PyTorch's tensors", "TensorDataset"):
        yield f"loading {kind}", partial(_items, large, kind)
    yield "loading JPEGs", partial(_images, large)
