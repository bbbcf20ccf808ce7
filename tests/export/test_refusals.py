"""What a file could not compute is an error that names the line, and nothing is written."""

import contextlib
import inspect
import itertools
import pickle

import numpy as np
import pytest
from scipy import ndimage

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.export.running import normal

cube = ag.primitive(lambda x: x**3, lambda g, out, x: 3 * x**2 * g, name="cube")
# An op is known by what it is, and not by its name.
false_tanh = ag.primitive(np.sin, lambda g, out, x: np.cos(x) * g, name="tanh")
calls = itertools.count()
USUAL = 20


def branch(x):
    if x.sum() > 0:  # here
        return x
    return -x


def swallowed(x):
    with contextlib.suppress(Exception):
        x = x * x.max().item()  # here
    return x


def chunks(x):
    parts = [x[start : start + 1000] * 2 for start in range(0, len(x), 1000)]  # here
    return np.concatenate(parts)


def large_batches(x):
    if len(x) > 100:
        x = x * 0.5  # here
    return x + 1


def single_items(x):
    if len(x) == 1:
        x = x * 0.5  # here
    return x + 1


def only_the_example(x):
    return x * (2 if len(x) == 6 else 1)  # here


def labels_by_mask(x):
    return x * len(x[x > 0])  # here


READS, FORM, BATCH = "reads a value", "has no ONNX form", "batch axis cannot stay free"
CASES = [
    (branch, READS),
    (swallowed, READS),
    (lambda x: x * x[0, 0].item(), READS),
    (lambda x: x + x.numpy(), READS),
    (lambda x: x + np.asarray(x.detach()), READS),
    (lambda x: x * float(x.data.sum()), READS),
    (lambda x: x * len(x.tolist()), READS),
    (lambda x: np.ones((4, 2))[x.argmax(1)], READS),
    (lambda x: x[:, : x[0].argmax()], READS),
    (lambda x: x[np.nonzero(x)], READS),
    (lambda x: np.bincount(x.argmax(1)), READS),
    (lambda x: np.repeat(x, x.argmax(1), 0), READS),
    (lambda x: F.one_hot(x.argmax(1)), READS),
    (lambda x: x if ag.rand(()) < 2 else -x, READS),
    (lambda x: pickle.loads(pickle.dumps(x)), READS),
    (lambda x: ndimage.gaussian_filter(x, 1), READS),
    (labels_by_mask, "mask picks depends"),
    (lambda x: np.linalg.svdvals(x), f"svdvals {FORM}"),
    (lambda x: cube(x), f"cube {FORM}"),
    (lambda x: false_tanh(x), f"tanh {FORM}"),
    (lambda x: x.reshape(6, 4), BATCH),
    (lambda x: np.stack([row * 2 for row in x]), BATCH),
    (lambda x: x[: len(x) // 2], BATCH),
    (lambda x: x[:64].mean(0), BATCH),
    (lambda x: x / min(len(x), 500), BATCH),
    (lambda x: x + ag.Tensor(np.arange(9999.0))[: min(len(x), 99)].sum(), BATCH),
    (lambda x: x * np.log(len(x)), BATCH),
    (lambda x: x[:, :1].squeeze(), BATCH),
    (lambda x: x + np.random.default_rng(0).normal(size=x.shape), BATCH),
    (lambda x: x + np.random.normal(size=4), BATCH),
    (lambda x: x + next(calls), BATCH),
    (lambda x: x * (2 if len(x) in (48, 64) else 1), BATCH),
    (lambda x: x * (2 if len(x) == USUAL else 1), BATCH),
    (lambda x: x * (2 if len(x) > 100_000 else 1), BATCH),
    (chunks, BATCH),
    (large_batches, BATCH),
    (single_items, BATCH),
    (only_the_example, BATCH),
]


def culprit(function):
    lines, first = inspect.getsourcelines(function)
    return first + next((i for i, line in enumerate(lines) if "# here" in line), 0)


@pytest.mark.parametrize(("function", "fault"), CASES, ids=[culprit(f) for f, _ in CASES])
def test_the_error_names_the_line(function, fault, tmp_path):
    with pytest.raises(ag.ExportError, match=fault) as error:
        ag.export_onnx(nn.Lambda(function), (normal(6, 4),), tmp_path / "model.onnx")
    assert f" {__file__}:{culprit(function)}" in str(error.value)
    assert list(tmp_path.iterdir()) == []


class Remembering(nn.Module):
    def __init__(self, is_in_place):
        self.is_in_place = is_in_place
        self.register_buffer("total", np.zeros(4, np.float32))

    def forward(self, x):
        if self.is_in_place:
            self.total += x.sum(0)
        else:
            self.total = self.total + x.sum(0)
        return x - self.total


@pytest.mark.parametrize("is_in_place", [False, True])
def test_state_that_lasts_from_call_to_call_is_refused_and_put_back(is_in_place, tmp_path):
    model = Remembering(is_in_place)
    with pytest.raises(ag.ExportError, match=r"(?s)earlier call.*self\.total"):
        ag.export_onnx(model, (normal(2, 4),), tmp_path / "model.onnx")
    assert model.total.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("wrap", [lambda f: f, nn.Lambda], ids=["function", "module"])
def test_a_model_cannot_hide_a_module_in_training_mode(wrap, tmp_path):
    dropout = nn.Dropout()
    with pytest.raises(ag.ExportError, match="training mode"):
        ag.export_onnx(wrap(lambda x: dropout(x)), (normal(2, 4),), tmp_path / "model.onnx")


def test_the_models_own_error_comes_through(tmp_path):
    with pytest.raises(ag.ShapeError, match="last axis must be 3"):
        ag.export_onnx(nn.Linear(3, 2), (normal(2, 4),), tmp_path / "model.onnx")


@pytest.mark.parametrize("example", [(), ([1.0, 2.0],), (np.zeros((0, 2)),), (np.float32(1),)])
def test_an_example_needs_an_array_with_items(example, tmp_path):
    with pytest.raises(ValueError, match="batch axis of 1 or more"):
        ag.export_onnx(nn.Identity(), example, tmp_path / "model.onnx")


@pytest.mark.parametrize("result", [None, "cat"])
def test_the_result_must_be_tensors(result, tmp_path):
    with pytest.raises(TypeError, match="must give tensors"):
        ag.export_onnx(lambda x: result, (normal(2),), tmp_path / "model.onnx")
