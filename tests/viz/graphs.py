"""Graphs of the kinds that people draw. Each function in `GRAPHS` gives a Drawing."""

import numpy as np

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from autograd_nn.viz import draw
from benchmarks.drawing import Transformer, transformer_loss

GRAPHS = {}


def graph(function):
    GRAPHS[function.__name__] = function
    return function


def leaf(value, name=None):
    return ag.Tensor(value, requires_grad=True, name=name)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def derivative(f, x, order=1):
    y = f(x)
    for _ in range(order):
        x.grad = None
        y.backward(create_graph=True)
        y = x.grad
    return y


class ResNetBlock(nn.Module):
    def __init__(self):
        self.conv1, self.norm1 = nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
        self.conv2, self.norm2 = nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)

    def forward(self, x):
        return F.relu(x + self.norm2(self.conv2(F.relu(self.norm1(self.conv1(x))))))


@graph
def shopping():
    apples = leaf(100, "apple price") * leaf(2, "apples")
    oranges = leaf(150, "orange price") * leaf(3, "oranges")
    return draw({"total": (apples + oranges) * leaf(1.1, "tax")})


@graph
def horner():
    x = leaf(2.0, "x")
    return draw(((3 * x + 2) * x - 5) * x + 7)


@graph
def second_derivative():
    return draw(derivative(lambda x: x**3 * np.sin(x), leaf(1.5, "x"), 2))


@graph
def second_derivative_of_tanh():
    return draw(derivative(lambda x: np.tanh(x * x), leaf(0.7, "x"), 2))


@graph
def small_matrices():
    x = ag.Tensor([[1.0, 2.0], [3.0, 4.0]], name="x")
    w, b = leaf([[0.5, -1.0], [2.0, 0.25]], "W"), leaf([1.0, -1.0], "b")
    return draw({"loss": ((x @ w + b) ** 2).sum()})


@graph
def logistic_regression():
    x, y = ag.Tensor(normal(20, 5), name="x"), ag.Tensor(normal(20) > 0, name="y", dtype="f")
    p = ag.sigmoid(x @ leaf(normal(5), "w") + leaf(np.float32(0), "b"))
    return draw({"loss": -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean()})


@graph
def mlp():
    return draw({"loss": F.cross_entropy(nn.MLP([8, 16, 12, 4])(normal(6, 8)), np.arange(6) % 4)})


@graph
def sigmoid_stack():
    layers = [layer for _ in range(12) for layer in (nn.Linear(20, 20), nn.Sigmoid())]
    return draw(nn.Sequential(*layers, nn.Linear(20, 10))(normal(8, 20)).sum())


@graph
def cnn():
    layers, channels = [], 1
    for filters in 4, 8, 16:
        layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU()]
        layers += [nn.Conv2d(filters, filters, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        channels = filters
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 50), nn.ReLU(), nn.Linear(50, 10))
    return draw({"loss": F.cross_entropy(model(normal(2, 1, 8, 8)), [3, 7])})


@graph
def resnet_block():
    return draw(ResNetBlock()(leaf(normal(2, 4, 6, 6), "x")).sum())


@graph
def resnet():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), *[ResNetBlock() for _ in range(8)], nn.Flatten())
    return draw(model(normal(2, 1, 6, 6)).mean())


@graph
def attention():
    x = leaf(normal(6, 8), "x")
    q, k, v = (x @ leaf(normal(8, 8) / (3 + i), f"W{name}") for i, name in enumerate("qkv"))
    weights = F.softmax(np.where(np.tri(6, dtype=bool), q @ k.T / 8**0.5, -np.inf), -1)
    weights.name = "weights"
    return draw(((x + weights @ v) ** 2).mean())


@graph
def recurrent():
    w, u, x = leaf(normal(3, 6) / 3, "W"), leaf(normal(6, 6) / 3, "U"), normal(200, 2, 3)
    h = ag.Tensor(np.zeros((2, 6)), name="h0")
    for t in range(200):
        h = np.tanh(x[t] @ w + h @ u)
    return draw({"loss": (h**2).sum()})


@graph
def lstm_by_hand():
    w, b = leaf(normal(8, 20) / 3, "W"), leaf(np.zeros(20, "f"), "b")
    h, c = leaf(np.zeros((2, 5), "f"), "h0"), leaf(np.zeros((2, 5), "f"), "c0")
    for x in normal(30, 2, 3):
        i, f, o, g = np.split(np.concatenate([x, h], 1) @ w + b, 4, 1)
        c = ag.sigmoid(f) * c + ag.sigmoid(i) * np.tanh(g)
        h = ag.sigmoid(o) * np.tanh(c)
    return draw(h.sum())


@graph
def lstm():
    class Tagger(nn.Module):
        def __init__(self):
            self.words, self.lstm = nn.Embedding(20, 6), nn.LSTM(6, 8, num_layers=2)
            self.head = nn.Linear(8, 5)

        def forward(self, x):
            return self.head(self.lstm(self.words(x))[0])

    return draw(Tagger()(np.arange(20).reshape(10, 2)).mean())


@graph
def transformer():
    return draw({"loss": transformer_loss(Transformer(12, 16))})


@graph
def transformer_with_nan():
    model = Transformer(6, 16)
    with ag.no_grad(), np.errstate(all="ignore"):
        model.blocks[3].attention.key.weight[2, 5] = np.nan
    with np.errstate(all="ignore"):
        return draw({"loss": transformer_loss(model)})


@graph
def transformer_encoder():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), 6)
    return draw(model(normal(2, 8, 16)).mean())


@graph
def nested_loops():
    h, a = leaf(0.5, "x"), leaf(1.5, "a")
    for _ in range(12):
        for _ in range(20):
            h = np.sin(h * a)
        h = np.exp(np.cos(np.tanh(h))) + 1
    return draw(h)


@graph
def nan_in_a_loop():
    h = leaf(1e6, "x")
    with np.errstate(invalid="ignore"):
        for _ in range(100):
            h = np.log(h) + 0.99
    return draw(h)


@graph
def wrong_rule():
    cube = ag.primitive(lambda x: x**3, lambda g, out, x: 2 * x**2 * g, name="cube")

    def f(x):
        return np.sin(cube(x) + 1)

    return ag.gradcheck(f, (0.5,), raise_exception=False).draw()


@graph
def detached():
    return ag.gradcheck(lambda x: np.sin(x * x.detach()), (0.5,), raise_exception=False).draw()


@graph
def unet():
    class UNet(nn.Module):
        def __init__(self):
            self.down1, self.down2 = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 8, 3, padding=1)
            self.middle = nn.Conv2d(8, 8, 3, padding=1)
            self.up2, self.up1 = nn.ConvTranspose2d(8, 8, 2, 2), nn.ConvTranspose2d(16, 4, 2, 2)
            self.head = nn.Conv2d(8, 1, 1)

        def forward(self, x):
            a = F.relu(self.down1(x))
            b = F.relu(self.down2(F.max_pool2d(a, 2)))
            up = np.concatenate([b, self.up2(self.middle(F.max_pool2d(b, 2)))], 1)
            return self.head(np.concatenate([a, self.up1(up)], 1))

    return draw(UNet()(normal(1, 1, 8, 8)).mean())
