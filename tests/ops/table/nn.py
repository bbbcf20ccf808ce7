"""Rows for the ops of `nn`. The references are the definitions, as loops and plain formulas."""

import numpy as np
from hypothesis import strategies as st
from scipy import special

import autograd_nn as ag
from autograd_nn.nn import functional as F
from autograd_nn.nn import utils
from autograd_nn.nn.functional import attention, cells, rectifiers
from tests.ops.rows import Case, arrays, one_axis, row, several, shapes

small = st.integers(1, 2)


def activation(name, reference, *covers):
    @row(f"F.{name}", *covers)
    def _(draw):
        return Case(getattr(F, name), draw(arrays(low=-4, high=4)), reference=reference)


activation("relu", lambda x: x * (x > 0), "relu")
activation("leaky_relu", lambda x: np.maximum(x, 0.01 * x), "leaky_relu")
activation("elu", lambda x: np.where(x > 0, x, np.exp(x) - 1), "elu")
activation("silu", lambda x: x / (1 + np.exp(-x)), "silu")
activation("gelu", lambda x: x * special.ndtr(x), "gelu")


@row("F.relu6", "relu6")
def _(draw):
    return Case(F.relu6, draw(arrays(low=-6, high=18)), reference=lambda x: np.clip(x, 0, 6))


@row("elementwise losses", "huber", "squared_error")
def _(draw):
    def ours(a, b):
        return [F.huber_loss(a, b, "none", 1.1), F.mse_loss(a, b, reduction="none")]

    return Case(
        ours,
        *draw(several([draw(shapes())] * 2)),
        reference=lambda a, b: [special.huber(a.dtype.type(1.1), a - b), (a - b) ** 2],
    )


@row("F.binary_cross_entropy", "binary_cross_entropy")
def _(draw):
    def ours(a, b):
        return F.binary_cross_entropy(F.sigmoid(a), F.sigmoid(b), reduction="none")

    return Case(ours, *draw(several([draw(shapes())] * 2)), reference=entropy_of_logits)


@row("F.binary_cross_entropy_with_logits", "binary_cross_entropy_with_logits")
def _(draw):
    def ours(a, b):
        return F.binary_cross_entropy_with_logits(a, F.sigmoid(b), reduction="none")

    return Case(ours, *draw(several([draw(shapes())] * 2)), reference=entropy_of_logits)


def entropy_of_logits(a, b):
    return -special.expit(b) * special.log_expit(a) - special.expit(-b) * special.log_expit(-a)


@row("F.layer_norm", "layer_norm")
def _(draw):
    batch, shape = draw(st.lists(small, max_size=2)), draw(st.sampled_from([(3,), (2, 2)]))
    axes = tuple(range(-len(shape), 0))

    def reference(x, w, b):
        return (x - x.mean(axes, keepdims=True)) / (x.var(axes, keepdims=True) + 0.1) ** 0.5 * w + b

    inputs = draw(several([(*batch, *shape), shape, shape]))
    return Case(lambda x, w, b: F.layer_norm(x, shape, w, b, 0.1), *inputs, reference=reference)


@row("F.group_norm", "group_norm")
def _(draw):
    groups, rest = draw(small), draw(st.lists(small, max_size=2))
    shape = (draw(small), 2 * groups, *rest)

    def reference(x, w, b):
        rows = x.reshape(len(x), groups, -1)
        unit = (rows - rows.mean(-1, keepdims=True)) / (rows.var(-1, keepdims=True) + 0.1) ** 0.5
        return np.moveaxis(np.moveaxis(unit.reshape(shape), 1, -1) * w + b, -1, 1)

    inputs = draw(several([shape, shape[1:2], shape[1:2]]))
    return Case(lambda x, w, b: F.group_norm(x, groups, w, b, 0.1), *inputs, reference=reference)


@row("F.rms_norm", "rms_norm")
def _(draw):
    batch, shape = draw(st.lists(small, max_size=2)), draw(st.sampled_from([(3,), (2, 2)]))
    axes = tuple(range(-len(shape), 0))
    return Case(
        lambda x, w: F.rms_norm(x, shape, w, 0.1),
        *draw(several([(*batch, *shape), shape])),
        reference=lambda x, w: x / ((x * x).mean(axes, keepdims=True) + 0.1) ** 0.5 * w,
    )


@row("F.normalize", "normalize")
def _(draw):
    x = draw(arrays((draw(small), 3)))
    eps = draw(st.sampled_from([1e-12, 50.0]))
    return Case(
        lambda x: F.normalize(x, eps=eps),
        x,
        reference=lambda x: x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), eps),
    )


@row("F.interpolate", "resample")
def _(draw):
    length = draw(st.integers(2, 5))
    size = draw(st.sampled_from([1, length + 1, 2 * length]))
    places = (np.arange(size) + 0.5) * length / size - 0.5
    matrix = np.array([np.interp(places, range(length), unit) for unit in np.eye(length)])
    return Case(
        lambda x: F.interpolate(x, size, mode="linear"),
        draw(arrays((draw(small), draw(small), length))),
        reference=lambda x: x @ matrix.astype(x.dtype),
    )


@row("attention", "attention")
def _(draw):
    hiding, stack = draw(st.sampled_from([None, "causal", "floats"])), draw(shapes(0, 1, 2, 2))
    boost, kept = draw(st.sampled_from([0, 1.5])), ~np.eye(3, 2, -1, dtype=bool)

    def reference(q, k, v, mask=0):
        scores = q @ k.mT * 0.7 + mask
        scores = np.where(np.tri(3, 2, dtype=bool) | (hiding != "causal"), scores, -np.inf)
        weights = special.softmax(scores, -1)
        return (weights * kept * boost if boost else weights) @ v

    def attend(*inputs):
        how = attention._Options(0.7, hiding == "causal", boost)
        return attention.attention_op(*inputs, *[kept] * bool(boost), how=how)

    inputs = [(*stack, 3, 2), (2, 2), (*stack, 2, 2)] + [(3, 2)] * (hiding == "floats")
    return Case(attend, *draw(several(inputs)), reference=reference)


def recurrence(op, gates, step):
    @row(f"a sequence through {op.name}", op.name)
    def _(draw):
        def reference(x, weight, bias, *state):
            history = []
            for from_input in x:
                from_hidden = state[0] @ weight.T + bias
                state = step(from_input, from_hidden, *state)
                history.append([*state, from_hidden])
            return tuple(map(np.stack, zip(*history, strict=True)))

        length, rows, size = draw(small), draw(small), draw(small)
        width = gates * size
        shapes = [(length, rows, width), (width, size), (width,)]
        inputs = draw(several(shapes + [(rows, size)] * (op.outputs - 1), -1, 1))
        return Case(op, *inputs, reference=reference)


def lstm_step(a, b, h, c):
    i, f, g, o = np.split(a + b, 4, -1)
    c = special.expit(f) * c + special.expit(i) * np.tanh(g)
    return special.expit(o) * np.tanh(c), c


def gru_step(a, b, h):
    r, z, _ = np.split(special.expit(a + b), 3, -1)
    n = np.tanh(np.split(a, 3, -1)[2] + r * np.split(b, 3, -1)[2])
    return ((1 - z) * n + z * h,)


recurrence(cells.lstm, 4, lstm_step)
recurrence(cells.gru, 3, gru_step)
recurrence(cells.rnn_tanh, 1, lambda a, b, h: (np.tanh(a + b),))
recurrence(cells.rnn_relu, 1, lambda a, b, h: (np.maximum(a + b, 0),))


@row("F.relu's rule", "gate")
def _(draw):
    g, x = draw(several([draw(shapes())] * 2))
    return Case(lambda g: rectifiers.gate(g, x), g, reference=lambda g: g * (x > 0))


@row("F.softmax", "softmax", "log_softmax")
def _(draw):
    x = draw(arrays(min_dims=1))
    axis = draw(one_axis(x))
    return Case(
        lambda x: [F.softmax(x, axis), F.log_softmax(x, axis)],
        x,
        reference=lambda x: [special.softmax(x, axis), special.log_softmax(x, axis)],
    )


@row("F.cross_entropy", "cross_entropy")
def _(draw):
    logits = draw(arrays(min_dims=2, max_dims=2))
    labels = [draw(st.integers(0, logits.shape[1] - 1)) for _ in logits]

    def reference(logits):
        losses = -special.log_softmax(logits, 1)[range(len(logits)), labels]
        return [losses, losses.sum(), losses.mean()]

    return Case(
        lambda x: [F.cross_entropy(x, labels, reduction=r) for r in ("none", "sum", "mean")],
        logits,
        reference=reference,
    )


@row("F.linear", "linear")
def _(draw):
    batch, inputs, outputs = draw(st.lists(small, max_size=2)), draw(small) + 1, draw(small)
    return Case(
        lambda x, w, b: [F.linear(x, w, b), F.linear(x, w)],
        *draw(several([(*batch, inputs), (outputs, inputs), (outputs,)])),
        reference=lambda x, w, b: [x @ w.T + b, x @ w.T],
    )


@st.composite
def geometries(draw, dilated=True):
    """An image's (height, width), and a window's size, stride, padding and dilation on it."""
    sides = []
    for _ in range(2):
        size, stride, dilation = draw(st.integers(1, 3)), draw(small), draw(small) if dilated else 1
        length = (size - 1) * dilation + 1 + draw(st.integers(0, 2))
        sides.append((length, size, stride, draw(st.integers(0, size // 2)), dilation))
    return tuple(zip(*sides, strict=True))


def windows(x, size, stride, padding, dilation, fill=0):
    """(N, C, rows, columns, kh, kw), by looking up each element of each window."""
    x = np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in padding]], constant_values=fill)
    rows, columns = (
        np.array([range(start, start + k * d, d) for start in range(0, n - (k - 1) * d, s)])
        for n, k, s, d in zip(x.shape[2:], size, stride, dilation, strict=True)
    )
    return x[:, :, rows[:, None, :, None], columns[None, :, None, :]]


@row("F.conv2d", "conv2d", "conv2d_input_gradient", "conv2d_weight_gradient")
def _(draw):
    image, size, *settings = draw(geometries())
    groups, channels, filters = draw(small), draw(small), draw(small)
    operands = [(draw(small), groups * channels, *image), (groups * filters, channels, *size)]

    def reference(x, weight, bias):
        parts = zip(np.split(x, groups, 1), np.split(weight, groups), strict=True)
        maps = [np.einsum("ncrsij,fcij->nfrs", windows(x, size, *settings), w) for x, w in parts]
        return np.concatenate(maps, 1) + bias[:, None, None]

    return Case(
        lambda x, weight, bias: F.conv2d(x, weight, bias, *settings, groups),
        *draw(several([*operands, (groups * filters,)])),
        reference=reference,
    )


@row("F.max_pool2d", "max_pool", "max_unpool", "max_pick")
def _(draw):
    image, *settings = draw(geometries())
    x = draw(arrays((draw(small), draw(small), *image)))

    def pool(x):
        # The second op runs only in the rule of the first's rule.
        return F.max_pool2d(x, *settings), ag.jvp(lambda x: F.max_pool2d(x, *settings), [x], [x])[1]

    return Case(pool, x, reference=lambda x: [windows(x, *settings, -np.inf).max((4, 5))] * 2)


@row("F.avg_pool2d", "sum_pool")
def _(draw):
    image, *settings = draw(geometries(dilated=False))
    return Case(
        lambda x: F.avg_pool2d(x, *settings[:3]),
        draw(arrays((draw(small), draw(small), *image))),
        reference=lambda x: windows(x, *settings).mean((4, 5)),
    )


@row("F.im2col", "unfold")
def _(draw):
    image, size, stride, padding, dilation = draw(geometries())

    def reference(x):
        found = windows(x, size, stride, padding, dilation).transpose(0, 2, 3, 1, 4, 5)
        return found.reshape(-1, x.shape[1] * size[0] * size[1])

    return Case(
        lambda x: F.im2col(x, size, stride=stride, padding=padding, dilation=dilation),
        draw(arrays((draw(small), draw(small), *image))),
        reference=reference,
    )


def transposed(function, x):
    """The transpose of a linear function on arrays like x, from its matrix."""
    matrix = np.array([function(unit).ravel() for unit in np.eye(x.size).reshape(-1, *x.shape)])
    return lambda g: (matrix.astype(g.dtype) @ g.ravel()).reshape(x.shape)


@row("F.avg_pool2d's rule", "sum_unpool")
def _(draw):
    image, *settings = draw(geometries(dilated=False))
    x = np.zeros((draw(small), 1, *image))

    def pull_back(g):
        return ag.vjp(lambda x: F.avg_pool2d(x, *settings[:3]), x.astype(g.dtype))[1](g)

    g = draw(arrays(windows(x, *settings).shape[:4]))
    reference = transposed(lambda x: windows(x, *settings).mean((4, 5)), x)
    return Case(pull_back, g, reference=reference)


@row("F.col2im", "fold")
def _(draw):
    image, size, stride, padding, dilation = draw(geometries())
    x = np.zeros((draw(small), 1, *image))

    def rows(x):
        return windows(x, size, stride, padding, dilation).reshape(-1, size[0] * size[1])

    return Case(
        lambda g: F.col2im(g, x.shape, size, stride=stride, padding=padding, dilation=dilation),
        draw(arrays(rows(x).shape)),
        reference=transposed(rows, x),
    )


@row("F.batch_norm", "batch_norm", "running_norm")
def _(draw):
    channels, rest = draw(small), draw(st.lists(small, max_size=2))
    axes = (0, *range(2, 2 + len(rest)))

    def ours(x, weight, bias):
        running = F.batch_norm(x, bias, weight**2, weight, bias, eps=0.1)
        return F.batch_norm(x, None, None, weight, bias, training=True, eps=0.1), running

    def reference(x, weight, bias):
        weight, bias = np.expand_dims(weight, axes), np.expand_dims(bias, axes)
        normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)
        running = (x - bias) / np.sqrt(weight**2 + 0.1) * weight + bias
        return normal * weight + bias, running

    inputs = draw(several([(3, channels, *rest), (channels,), (channels,)]))
    return Case(ours, *inputs, reference=reference)


@row("running statistics", "blend", differentiable=False)
def _(draw):
    def ours(x, mean, variance):
        mean, variance = mean.detach(), variance.detach()
        F.batch_norm(x, mean, variance, training=True, momentum=0.25)
        return mean, variance

    return Case(
        ours,
        *draw(several([(3, 2), (2,), (2,)])),
        reference=lambda x, m, v: (0.75 * m + x.mean(0) / 4, 0.75 * v + x.var(0, ddof=1) / 4),
    )


@row("F.dropout", "dropout", "bernoulli")
def _(draw):
    x, seed = draw(arrays(min_dims=1, max_dims=4, max_side=3)), draw(st.integers(0, 99))

    def drop(x):
        ag.manual_seed(seed)
        return F.dropout(x, 0.25)

    kept = drop(np.ones(x.shape)).numpy() != 0
    return Case(drop, x, reference=lambda x: x * kept / 0.75)


@row("gradient norms", "gradient_norm", "spectral_gradient_norm", differentiable=False)
def _(draw):
    order = draw(st.sampled_from([1, 2, 3, np.inf]))

    def reference(x):
        wide = x.astype(np.result_type(x, np.float64))
        return np.linalg.norm(wide.ravel(), order), np.linalg.norm(wide, 2)

    def norms(x):
        return utils.gradient_norm(x, order=order), utils.spectral_gradient_norm(x)

    return Case(norms, draw(arrays(min_dims=2, max_dims=2)), reference=reference)
