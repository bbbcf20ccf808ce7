"""The batch axis stays free, however the model speaks of its length."""

import copy
import math

import numpy as np
import onnxruntime
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.export.running import Exported, normal

TABLE = ag.Tensor(normal(50, 4))


def edits_a_buffer(x):
    out = np.zeros_like(x, shape=(len(x), 6))
    out[:, 1:5] = x
    out[:, ::2] += 1
    out[out > 1.5] = 0
    out[out[:, 1] > 0, :] = out[0, 0]
    out[..., out[0] > 0.5] = -1
    np.put_along_axis(out, x.argmax(1)[:, None], 9, 1)
    return out


def fills_an_empty_buffer(x):
    out = np.empty_like(x)
    out[:, :2], out[:, 2:] = x[:, 2:], x[:, :2]
    return out


def edits_a_tensor_with_views(x):
    y = x * 2
    views = [y[:, i] for i in range(4)]
    y += 1
    y.T[1] = 7
    return np.stack(views)


USES = {
    "len": lambda x: x.reshape(len(x), 2, 2),
    "shape": lambda x: x.reshape(x.shape[0] * 2, -1),
    "size": lambda x: x.reshape(x.size),
    "zeros": lambda x: np.concatenate([np.zeros((len(x), 3), np.float32), x], 1),
    "ones_like": lambda x: np.ones_like(x) - x,
    "full": lambda x: x + np.full((len(x), 1), 1 / len(x)),
    "tiled rows": lambda x: x * np.tile([1.0, 2, 3, 4], (len(x), 1)),
    "a token for each item": lambda x: np.stack([np.broadcast_to(TABLE[0], x.shape), x], 1),
    "arange": lambda x: x[np.arange(len(x)), x.argmax(1)],
    "a countdown": lambda x: x[np.arange(len(x))[::-1]],
    "eye": lambda x: x @ x.T - np.eye(len(x)),
    "a triangle": lambda x: np.where(np.tri(len(x), dtype=bool), x @ x.T, -np.inf),
    "mean": lambda x: x - x.mean(0),
    "std": lambda x: x.std(0),
    "the mean of all pairs": lambda x: (x @ x.T).mean(),
    "a root": lambda x: x / math.sqrt(len(x)),
    "a reciprocal": lambda x: x * (1 / len(x)),
    "the last item": lambda x: x[len(x) - 1] + x[-1],
    "all but the first": lambda x: x[1:],
    "halves": lambda x: np.split(np.concatenate([x, -x]), 2)[1],
    "rows of a table": lambda x: x + TABLE[: len(x)],
    "sorting": lambda x: np.sort(x, 0),
    "einsum": lambda x: np.einsum("bi,bj->bij", x, x).sum(2) + np.einsum("bi,ci->bc", x, x)[:, :1],
    "a bilinear form": lambda x: np.einsum("bi,oij,bj->bo", x, TABLE[:48].reshape(12, 4, 4), x),
    "a deep copy": copy.deepcopy,
    "tensordot": lambda x: np.tensordot(x[:, :1], x[:, 1:2], 0),
    "broadcast_arrays": lambda x: np.stack(np.broadcast_arrays(x, x[:1])),
    "the length itself": lambda x: (x, len(x)),
    "edits": edits_a_buffer,
    "empty_like": fills_an_empty_buffer,
    "an array of scalars": lambda x: x * np.array([x.sum(), x.max(), 1, 2], like=x),
    "views": edits_a_tensor_with_views,
    "vmap": ag.vmap(lambda row: np.outer(row, row)),
    "grad": ag.grad(lambda x: np.tanh(x @ TABLE.T).sum()),
    "compile": ag.compile(lambda x: F.relu(x).reshape(len(x), 1, 4), at_once=True),
}


@pytest.mark.parametrize("name", USES)
def test_a_use_of_the_batch_size_follows_the_input(name):
    for example in (1, 4):  # One broadcasts, and four is also the other axis.
        exported = Exported(USES[name], normal(example, 4))
        assert all(exported.agrees(normal(size, 4)) for size in (1, 4, 11))


def test_the_file_declares_the_free_axis():
    session = Exported(lambda x: (x.T, x.ravel(), x.sum()), normal(4, 4)).session
    assert [x.shape for x in session.get_inputs()] == [["batch", 4]]
    assert session.get_outputs()[0].shape == [4, "batch"]


def test_inputs_that_go_together_share_the_axis_and_must_agree():
    exported = Exported(lambda x, y: (x * y).sum(0) / len(y), normal(1, 4), normal(1, 4))
    assert [x.shape[0] for x in exported.session.get_inputs()] == ["batch", "batch"]
    assert exported.agrees(normal(6, 4), normal(6, 4, seed=1))
    with pytest.raises(Exception, match="Concat"):
        exported(normal(1, 4), normal(6, 4))


@pytest.mark.parametrize("sizes", [(1, 1), (3, 3), (2, 5)])
def test_inputs_that_do_not_go_together_are_each_free(sizes):
    def model(queries, keys, values):
        scores = queries @ keys.T
        every = np.concatenate([queries, keys])
        return scores @ values / len(keys), scores.mean(), every.mean(0)

    def inputs(n, m):
        return normal(n, 4), normal(m, 4, seed=1), normal(m, 2)

    exported = Exported(model, *inputs(*sizes))
    assert exported.agrees(*inputs(7, 9)) and exported.agrees(*inputs(6, 1))


def test_an_input_that_can_have_only_one_length_is_declared_so():
    exported = Exported(
        lambda x, y, w, t: (x + y) @ w * t, *[normal(4, 4)] * 2, normal(4), normal()
    )
    assert [x.shape for x in exported.session.get_inputs()] == [["batch", 4]] * 2 + [[4], []]
    assert exported.agrees(normal(7, 4), normal(7, 4, seed=1), normal(4, seed=1), normal(seed=1))


def test_an_input_that_only_broadcasts_keeps_its_length():
    exported = Exported(lambda x, y: x + y, normal(3, 4), normal(1, 4))
    assert exported.agrees(normal(7, 4), normal(1, 4, seed=1))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("layer", "axes", "inputs"),
    [
        (nn.GRU(4, 5), 1, lambda n: (normal(3, n, 4), normal(1, n, 5))),
        (
            nn.LSTM(4, 5, 2, batch_first=True),
            (0, -2),
            lambda n: (normal(n, 3, 4), (normal(2, n, 5), normal(2, n, 5, seed=1))),
        ),
        (
            nn.TransformerEncoderLayer(4, 2, 8),
            (1, None, 0),
            lambda n: (normal(3, n, 4), normal(3, 3), normal(n, 3) > 0.5),
        ),
    ],
    ids=["time first", "a state", "masks"],
)
def test_the_batch_may_lie_on_any_axis(layer, axes, inputs, batch):
    exported = Exported(layer, *inputs(batch), batch_axes=axes)
    assert exported.agrees(*inputs(7))
    assert exported.agrees(*inputs(1))
    assert exported.session.get_outputs()[1 if axes == (0, -2) else 0].shape[1] == "batch"


def test_keywords_have_their_batch_axes_by_name(tmp_path):
    example, path = {"x": normal(4, 1), "y": normal(1, 4)}, tmp_path / "model.onnx"
    ag.export_onnx(lambda x, y: x.T + y, example, path, batch_axes={"y": 0, "x": 1})
    shapes = [x.shape for x in onnxruntime.InferenceSession(path).get_inputs()]
    assert shapes == [[4, "batch"], ["batch", 4]]


@pytest.mark.parametrize("axes", [2, (0, 0), None])
def test_batch_axes_that_do_not_fit_are_refused(axes):
    with pytest.raises(ValueError, match=r"batch.ax"):
        Exported(nn.ReLU(), normal(2, 4), batch_axes=axes)


def test_a_constant_buffer_can_be_written_by_index():
    def one_hot(x):
        out = ag.Tensor(np.zeros((len(x), 4), np.float32))
        np.put_along_axis(out, x.argmax(1)[:, None], 1, 1)
        return out

    assert Exported(one_hot, normal(2, 4)).agrees(normal(7, 4))


def test_a_batch_longer_than_the_models_table_fails():
    exported = Exported(lambda x: x + TABLE[: len(x)].mean(0), normal(2, 4))
    assert exported.agrees(normal(50, 4))
    with pytest.raises(Exception, match="Reshape"):
        exported(normal(51, 4))


def test_attention_whose_route_depends_on_the_size_stays_free():
    model = nn.Lambda(lambda x: F.scaled_dot_product_attention(x, x, x))
    assert Exported(model, normal(1, 600, 2)).agrees(normal(4, 600, 2))
