"""Layers as students write them, each right or with one of the classic mistakes.

A layer's `slip` picks the line that is wrong. `SLIPS` says which gradients that spoils, and what
the mistake is called.
"""

import numpy as np


class Layer:
    def __init__(self, slip=None, **settings):
        self.slip, self.kept = slip, None
        vars(self).update(settings)

    def keep(self, cache):
        """What the backward pass will get: this call's cache, or wrongly the first call's."""
        if self.kept is None or self.slip != "first cache":
            self.kept = cache


class Affine(Layer):
    def forward(self, x):
        self.keep(x)
        return x @ self.W + self.b

    def backward(self, dout):
        x, slip = self.kept, self.slip
        if slip == "no upstream":
            dout = np.ones_like(dout)
        if slip == "dW of x":
            self.dW = np.dot(x, dout)
        elif slip == "dW transposed":
            self.dW = dout.T @ x
        elif slip == "dW of sums":
            self.dW = np.outer(x.sum(0), dout.sum(0))
        else:
            self.dW = x.T @ dout
        if slip == "dW over N":
            self.dW = self.dW / len(x)
        self.db = {"db unsummed": dout, "db of one": dout[0], "db mean": dout.mean(0)}.get(
            slip, dout.sum(0)
        )
        if slip == "dx of W":
            return dout @ self.W
        if slip == "dx reversed":
            return dout[::-1] @ self.W.T
        return dout @ self.W.T


ACTIVATIONS = {  # each with its slope, given its output
    "relu": (lambda x: x * (x > 0), lambda y: 1.0 * (y > 0)),
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda y: y * (1 - y)),
}


class Activation(Layer):
    def forward(self, x):
        self.keep(y := ACTIVATIONS[self.kind][0](x))
        return y

    def backward(self, dout):
        slope = ACTIVATIONS[self.kind][1](self.kept)
        if self.slip == "no upstream":
            return slope
        if self.slip == "over N":
            dout /= len(dout)
        if self.slip == "mean upstream":
            return dout.mean(0) * slope
        dout *= slope
        return dout


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


class Softmax(Layer):
    def forward(self, x):
        self.keep(y := softmax(x))
        return y

    def backward(self, dout):
        y = self.kept
        if self.slip == "no upstream":
            return y * (1 - y)
        if self.slip == "diagonal":
            return dout * (y - y**2)
        axis = {"sum of all": None, "sum of columns": 0}.get(self.slip, 1)
        return y * (dout - np.sum(dout * y, axis, keepdims=True))


class SoftmaxWithLoss(Layer):
    def forward(self, x, t):
        self.keep((y := softmax(x), t))
        return -np.log(y[np.arange(len(x)), t]).mean()

    def backward(self, dout):
        y, t = self.kept
        dx = y.copy()
        if self.slip == "all labels":
            dx[:, t] -= 1
        else:
            dx[np.arange(len(t)), t] -= 1
        if self.slip != "not over N":
            dx /= len(t)
        return dx if self.slip == "no upstream" else dx * dout


class BatchNorm(Layer):
    def forward(self, x):
        self.running_mean = 0.9 * self.running_mean + 0.1 * x.mean(0)
        std = np.sqrt(x.var(0) + 1e-5)
        self.keep((xn := (x - x.mean(0)) / std, std))
        return self.gamma * xn + self.beta

    def backward(self, dout):
        (xn, std), slip = self.kept, self.slip
        if slip == "no upstream":
            dout = np.ones_like(dout) + np.arange(len(dout))[:, None] ** 2
        self.dgamma = np.mean(dout * xn, 0) if slip == "dgamma mean" else np.sum(dout * xn, 0)
        self.dbeta = dout if slip == "dbeta unsummed" else dout.sum(0)
        dxn = dout * self.gamma
        if slip == "diagonal":
            return dxn / std
        dxc = dxn / std
        if slip == "overwrite":
            dxc = -xn * np.mean(dxn * xn, 0) / std
        else:
            dxc += -xn * np.mean(dxn * xn, 0) / std
        dx = dxc - dxc.mean(0)
        return dx * len(dx) if slip == "times N" else dx


class Dropout(Layer):
    def forward(self, x):
        self.mask = (np.random.rand(*x.shape) > self.p) / (1 - self.p)
        self.keep(self.mask)
        return x * self.mask

    def backward(self, dout):
        if self.slip == "new mask":
            return dout * (np.random.rand(*dout.shape) > self.p) / (1 - self.p)
        return self.kept if self.slip == "no upstream" else dout * self.kept


class Windows(Layer):
    def places(self, x):
        rows, columns = ((n - self.size) // self.stride + 1 for n in x.shape[2:])
        corners = [(i, j, i * self.stride, j * self.stride) for i, j in np.ndindex(rows, columns)]
        size = self.size
        return (rows, columns), [
            (i, j, np.s_[..., a : a + size, b : b + size]) for i, j, a, b in corners
        ]


class Convolution(Windows):
    def forward(self, x):
        self.keep(x)
        shape, places = self.places(x)
        out = np.zeros((len(x), len(self.W), *shape))
        for i, j, window in places:
            out[:, :, i, j] = np.tensordot(x[window], self.W, ([1, 2, 3], [1, 2, 3])) + self.b
        return out

    def backward(self, dout):
        x, slip = self.kept, self.slip
        if slip == "no upstream":
            dout = np.ones_like(dout)
        if slip == "dout unordered":
            dout = dout.reshape(len(x), *dout.shape[2:], -1).transpose(0, 3, 1, 2)
        dx, dW = np.zeros_like(x), np.zeros_like(self.W)
        for i, j, window in self.places(x)[1]:
            if slip == "dx overwritten":
                dx[window] = np.tensordot(dout[:, :, i, j], self.W, 1)
            else:
                dx[window] += np.tensordot(dout[:, :, i, j], self.W, 1)
            if slip == "dW overwritten":
                dW = np.tensordot(dout[:, :, i, j].T, x[window], 1)
            else:
                dW += np.tensordot(dout[:, :, i, j].T, x[window], 1)
        self.dW = dW / len(x) if slip == "dW over N" else dW
        self.db = dout.sum((2, 3)) if slip == "db unsummed" else dout.sum((0, 2, 3))
        if slip == "db mean":
            self.db = dout.mean((0, 2, 3))
        return dx


class MaxPooling(Windows):
    def forward(self, x):
        self.keep(x)
        shape, places = self.places(x)
        out = np.zeros((*x.shape[:2], *shape))
        for i, j, window in places:
            out[:, :, i, j] = x[window].max((2, 3))
        return out

    def backward(self, dout):
        x, dx = self.kept, np.zeros_like(self.kept)
        for i, j, window in self.places(x)[1]:
            flat = x[window].reshape(*x.shape[:2], -1)
            mask = np.eye(self.size**2)[flat.argmax(-1)].reshape(x[window].shape)
            g = dout[:, :, i, j, None, None]
            g = {"no upstream": 1, "first sample": g[:1], "over N": g / len(x)}.get(self.slip, g)
            if self.slip == "overwritten":
                dx[window] = mask * g
            else:
                dx[window] += mask * g
        return dx


class Embedding(Layer):
    def forward(self, idx):
        self.keep(idx)
        return self.params[0][idx]

    def backward(self, dout):
        (dW,), idx = self.grads, self.kept
        dW[...] = 0
        if self.slip == "assigned":
            dW[idx] = dout
        elif self.slip == "buffered":
            dW[idx] += dout
        else:
            np.add.at(dW, idx, {"no upstream": 1, "over N": dout / len(idx)}.get(self.slip, dout))


class RNNStep(Layer):
    def forward(self, x, h):
        p = self.params
        self.keep((x, h, out := np.tanh(x @ p["Wx"] + h @ p["Wh"] + p["b"])))
        return out

    def backward(self, dout):
        (x, h, out), p, slip = self.kept, self.params, self.slip
        dt = (1 - out**2) * (1 if slip == "no upstream" else dout)
        db = {"db unsummed": dt, "db mean": dt.mean(0)}.get(slip, dt.sum(0))
        self.grads = {
            "Wx": x.T @ dt,
            "Wh": dt.T @ h if slip == "dWh transposed" else h.T @ dt,
            "b": db,
        }
        if slip == "dh of Wh":
            return dt @ p["Wx"].T, dt @ p["Wh"]
        return dt @ p["Wx"].T, dt @ p["Wh"].T


class SelfAttention(Layer):
    def forward(self, x):
        q, k, v = x @ self.Wq, x @ self.Wk, x @ self.Wv
        self.keep((x, q, k, v, a := softmax(q @ k.mT / np.sqrt(q.shape[-1]))))
        return a @ v

    def backward(self, dout):
        (x, q, k, v, a), slip = self.kept, self.slip
        if slip == "no upstream":
            dout = np.ones_like(dout)
        dv = a @ dout if slip == "dv of a" else a.mT @ dout
        da = dout @ v.mT
        ds = da * a * (1 - a) if slip == "diagonal" else a * (da - (da * a).sum(-1, keepdims=True))
        ds = ds / np.sqrt(q.shape[-1])
        dq, dk = ds @ k, ds @ q if slip == "dk of ds" else ds.mT @ q
        self.dWq, self.dWk = (x.mT @ dq).sum(0), (x.mT @ dk).sum(0)
        self.dWv = {"dWv unsummed": x.mT @ dv, "dWv mean": (x.mT @ dv).mean(0)}.get(
            slip, (x.mT @ dv).sum(0)
        )
        dx = dq @ self.Wq.T
        if slip == "overwritten":
            dx = dk @ self.Wk.T
            dx = dv @ self.Wv.T
        else:
            dx += dk @ self.Wk.T + dv @ self.Wv.T
        return dx


IGNORED, TRANSPOSED, UNSUMMED = "upstream ignored", "transposition", "sum missing"
OVER_N, TIMES_N, DIAGONAL = "divided by the batch size", "times the batch size", "diagonal"
MIXED, OVERWRITING, STALE = "samples mixed", "overwriting", "wrong call"

SLIPS = {
    Affine: {
        "no upstream": ("x W b", IGNORED),
        "dW of x": ("W", TRANSPOSED),
        "dW transposed": ("W", TRANSPOSED),
        "dx of W": ("x", TRANSPOSED),
        "db unsummed": ("b", UNSUMMED),
        "db of one": ("b", UNSUMMED),
        "db mean": ("b", OVER_N),
        "dW over N": ("W", OVER_N),
        "dW of sums": ("W", MIXED),
        "dx reversed": ("x", MIXED),
        "first cache": ("W", STALE),
    },
    Activation: {
        "no upstream": ("x", IGNORED),
        "over N": ("x", OVER_N),
        "mean upstream": ("x", MIXED),
        "first cache": ("x", STALE),
    },
    Softmax: {
        "no upstream": ("x", IGNORED),
        "diagonal": ("x", DIAGONAL),
        "sum of all": ("x", MIXED),
        "sum of columns": ("x", MIXED),
        "first cache": ("x", STALE),
    },
    SoftmaxWithLoss: {
        "no upstream": ("x", IGNORED),
        "not over N": ("x", TIMES_N),
        "all labels": ("x", MIXED),
        "first cache": ("x", STALE),
    },
    BatchNorm: {
        "no upstream": ("x gamma beta", IGNORED),
        "dgamma mean": ("gamma", OVER_N),
        "dbeta unsummed": ("beta", UNSUMMED),
        "diagonal": ("x", DIAGONAL),
        "overwrite": ("x", OVERWRITING),
        "times N": ("x", TIMES_N),
        "first cache": ("x gamma", STALE),
    },
    Dropout: {"no upstream": ("x", IGNORED), "new mask": ("x", STALE), "first cache": ("x", STALE)},
    Convolution: {
        "no upstream": ("x W b", IGNORED),
        "dout unordered": ("x W b", TRANSPOSED),
        "dx overwritten": ("x", OVERWRITING),
        "dW overwritten": ("W", OVERWRITING),
        "dW over N": ("W", OVER_N),
        "db unsummed": ("b", UNSUMMED),
        "db mean": ("b", OVER_N),
        "first cache": ("W", STALE),
    },
    MaxPooling: {
        "no upstream": ("x", IGNORED),
        "first sample": ("x", MIXED),
        "over N": ("x", OVER_N),
        "overwritten": ("x", OVERWRITING),
        "first cache": ("x", STALE),
    },
    Embedding: {
        "no upstream": ("params[0]", IGNORED),
        "assigned": ("params[0]", OVERWRITING),
        "buffered": ("params[0]", OVERWRITING),
        "over N": ("params[0]", OVER_N),
        "first cache": ("params[0]", STALE),
    },
    RNNStep: {
        "no upstream": ("x h Wx Wh b", IGNORED),
        "dh of Wh": ("h", TRANSPOSED),
        "dWh transposed": ("Wh", TRANSPOSED),
        "db unsummed": ("b", UNSUMMED),
        "db mean": ("b", OVER_N),
        "first cache": ("x h Wx Wh b", STALE),
    },
    SelfAttention: {
        "no upstream": ("x Wq Wk Wv", IGNORED),
        "dv of a": ("x Wv", TRANSPOSED),
        "dk of ds": ("x Wk", TRANSPOSED),
        "diagonal": ("x Wq Wk", DIAGONAL),
        "dWv unsummed": ("Wv", UNSUMMED),
        "dWv mean": ("Wv", OVER_N),
        "overwritten": ("x", OVERWRITING),
        "first cache": ("x Wq Wk Wv", STALE),
    },
}


def draw(kind, slip, rng):
    """A layer and its inputs at random shapes. A third of them have every length the same."""
    n, d, m, t = np.broadcast_to(rng.integers(2, 9, rng.choice([1, 4, 4])), 4)
    n = 1 if kind is not BatchNorm and rng.random() < 0.15 else n
    normal = lambda *shape: rng.normal(size=shape)  # noqa: E731
    bias = lambda length: normal(length) * rng.integers(2)  # noqa: E731
    settings, inputs = {}, (normal(n, d),)
    if kind is Affine:
        settings = {"W": normal(d, m) * rng.choice([0.01, 1]), "b": bias(m)}
    elif kind is Activation:
        settings = {"kind": rng.choice(["relu", "tanh", "sigmoid"])}
    elif kind is SoftmaxWithLoss:
        inputs += (rng.integers(d, size=n),)
    elif kind is BatchNorm:
        settings = {"gamma": 1 + 0.3 * bias(d), "beta": bias(d), "running_mean": np.zeros(d)}
    elif kind is Dropout:
        settings = {"p": rng.choice([0.2, 0.5])}
    elif kind in (Convolution, MaxPooling):
        size, channels = rng.integers(2, 4), rng.integers(1, 4)
        # Where windows do not overlap, = is as good as +=.
        stride = rng.integers(1, size + (slip not in ("overwritten", "dx overwritten")))
        settings = {"size": size, "stride": stride}
        if kind is Convolution:
            settings |= {"W": normal(m, channels, size, size), "b": bias(m)}
        inputs = (normal(n, channels, d + 4, t + 4),)
    elif kind is Embedding:
        settings = {"params": [normal(4 * t, d)], "grads": [np.zeros((4 * t, d))]}
        inputs = (rng.integers(4 * t, size=(n, m)[: rng.integers(1, 3)]),)
    elif kind is RNNStep:
        params = {"Wx": normal(d, m) / d**0.5, "Wh": normal(m, m) / m**0.5, "b": bias(m)}
        settings, inputs = {"params": params}, (*inputs, normal(n, m))
    elif kind is SelfAttention:
        settings = {name: normal(d, m) / d**0.5 for name in ("Wq", "Wk", "Wv")}
        inputs = (normal(n, t, d),)
    return kind(slip, **settings), inputs
