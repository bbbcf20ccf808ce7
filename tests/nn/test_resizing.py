"""Interpolation and padding against PyTorch's."""

import itertools
from functools import partial

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import assert_same_function, normal

MODES = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area", "bilinear")]
MODES.append({"mode": "bilinear", "align_corners": True})


def assert_same(torch, name, x, *args, **options):
    pair = (getattr(module, name) for module in (F, torch.nn.functional))
    assert_same_function(torch, *[lambda x, f=f: f(x, *args, **options) for f in pair], x)


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize(
    "amount",
    [
        {"size": (1, 7)},
        {"size": (13, 3)},
        {"scale_factor": 3},
        {"scale_factor": (1.15, 2.1)},
        {"scale_factor": (1.7, 0.6)},
        {"scale_factor": (1.7, 0.6), "recompute_scale_factor": True},
    ],
    ids=str,
)
def test_images_are_resized_as_in_pytorch(torch, mode, amount):
    assert_same(torch, "interpolate", normal(2, 3, 5, 7), **mode, **amount)


@pytest.mark.parametrize(("mode", "shape"), [("linear", (1,)), ("trilinear", (2, 3, 4))])
def test_sequences_and_volumes_are_resized_as_in_pytorch(torch, mode, shape):
    assert_same(torch, "interpolate", normal(2, 2, *shape), 5, mode=mode)


def test_nearest_picks_pytorchs_pixel_at_every_pair_of_lengths(torch):
    for old, new in itertools.product(range(1, 50), repeat=2):
        x = np.arange(old, dtype=np.float32)[None, None]
        expected = torch.nn.functional.interpolate(torch.tensor(x), new)
        assert F.interpolate(x, new).tolist() == expected.tolist(), (old, new)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize(
    ("shape", "size", "mode"),
    [((1, 19, 70, 61), (150, 23), "bilinear"), ((1, 3, 2, 3001), (2, 4), "area")],
)
def test_the_kernel_takes_either_layout(torch, shape, size, mode, order):
    x = normal(*shape, dtype=np.float32)
    x = np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))
    assert_same(torch, "interpolate", x, size, mode=mode)


def test_labels_keep_their_dtype():
    labels = np.array([[[2**60 + 1, 3]]])
    assert F.interpolate(labels, 3).tolist() == [[[2**60 + 1, 2**60 + 1, 3]]]
    assert F.pad(labels > 3, (1, 0), "circular").tolist() == [[[False, True, False]]]


def test_a_pixel_that_is_skipped_plays_no_part_even_if_it_is_nan():
    x = ag.Tensor([[[4.0, -1.0, 16.0]]], True)
    with np.errstate(invalid="ignore"):
        out = F.interpolate(np.sqrt(x), 2, mode="linear", align_corners=True)
        out.sum().backward()
    assert (out.tolist(), x.grad.tolist()) == ([[[2, 4]]], [[[0.25, 0, 0.125]]])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("pad", [(1, 2, 3, 0), (-1, 3, 2, -1), (0, 0, -1, -2), (2, 1)], ids=str)
def test_padding_matches_pytorch(torch, mode, pad):
    value = {"value": -1.5} if mode == "constant" else {}
    assert_same(torch, "pad", normal(2, 3, *(5, 4)[-len(pad) // 2 :]), pad, mode, **value)


def test_resizing_has_second_derivatives():
    resize = partial(F.interpolate, size=(3, 5), mode="bilinear")
    x = normal(1, 4, 2, 2)
    assert ag.gradcheck(
        lambda x: resize(F.pad(F.pixel_shuffle(x, 2), (1, -1), "reflect")) ** 3, (x,), order=2
    )


def test_interpolate_takes_its_size_as_an_array_and_says_that_it_cannot_antialias():
    x = np.ones((1, 1, 2, 2))
    assert F.interpolate(x, np.array([5, 6]), antialias=False).shape == (1, 1, 5, 6)
    with pytest.raises(ValueError, match="area"):
        F.interpolate(x, 1, mode="bilinear", antialias=True)


def test_a_max_pool_takes_pytorchs_arguments_by_position():
    assert nn.MaxPool1d(2, None, 0, 1, False, True)([[1.0, 3.0, 2.0]]).tolist() == [[3.0, 2.0]]
    with pytest.raises(ValueError, match="return_indices"):
        nn.MaxPool2d(2, None, 0, 1, True)


@pytest.mark.parametrize(
    ("name", "shape", "size"),
    [
        ("ConvTranspose1d", (2, 5), [15]),
        ("ConvTranspose1d", (3, 2, 5), (3, 4, 13)),
        ("ConvTranspose2d", (3, 2, 5, 4), (14, 12)),
        ("ConvTranspose2d", (2, 5, 4), (4, 15, 10)),
    ],
)
def test_a_transposed_convolution_gives_the_size_that_is_asked_for(torch, name, shape, size):
    ours, theirs = (getattr(library, name)(2, 4, 3, 3, 1, 1) for library in (nn, torch.nn))
    ours.load_state_dict(theirs.state_dict())
    x = normal(*shape).astype(np.float32)
    expected = theirs(torch.tensor(x), size).detach().numpy()
    np.testing.assert_allclose(ours(x, output_size=size).numpy(), expected, atol=1e-5)
    for change in (-3, 3):
        with pytest.raises(ag.ShapeError, match="can give sizes from"):
            ours(x, [*size[:-1], size[-1] + change])
