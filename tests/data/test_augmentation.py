import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import autograd_nn as ag
from autograd_nn import data
from autograd_nn.kernels.warp import warp

IMAGES = np.random.default_rng(0).random((200, 2, 5, 8), np.float32)
sides = st.tuples(st.integers(1, 19), st.integers(1, 19))


def dots(row, column, count=500, side=21):
    images = np.zeros((count, side, side))
    images[:, row, column] = 1
    return images


def centres(images):
    return np.array([ndimage.center_of_mass(image) for image in images])


@given(sides, sides, st.booleans(), st.sampled_from(["f4", "f8"]), st.integers(0, 99))
def test_the_kernel_agrees_with_scipy(size, out_size, bilinear, dtype, seed):
    random = np.random.default_rng(seed)
    images = random.random((3, *size, 2)).astype(dtype).transpose(0, 3, 1, 2)
    maps = np.eye(2, 3) + random.normal(size=(3, 2, 3)) * [0.4, 0.4, 3]
    settings = {"output_shape": out_size, "order": int(bilinear), "mode": "grid-constant"}
    expected = [
        [ndimage.affine_transform(plane, own, cval=-2, **settings) for plane in image]
        for image, own in zip(images, maps, strict=True)
    ]
    out = warp(images, maps, out_size, bilinear, fill=-2)
    assert out.dtype == dtype
    np.testing.assert_allclose(out, expected, atol=1e-6 if dtype == "f4" else 1e-12, rtol=0)


@pytest.mark.parametrize("offset", [-1e30, 1e30])
def test_the_kernel_fills_what_lies_far_outside(offset):
    maps = np.array([[[1, 0, offset], [0, 1, offset]]])
    assert (warp(IMAGES[:1], maps, (4, 4), True, fill=3) == 3).all()


@pytest.mark.parametrize("maps", [np.full((1, 2, 3), np.nan), np.zeros((2, 2, 3))])
def test_the_kernel_refuses_maps_that_would_lead_it_out_of_bounds(maps):
    with pytest.raises(ValueError, match="finite maps"):
        warp(IMAGES[:1], maps, (4, 4), True)


@pytest.mark.parametrize("angle", [-30, 12.5, 180])
def test_a_rotation_equals_scipys(angle):
    expected = ndimage.rotate(
        IMAGES[:3], angle, (2, 3), reshape=False, order=1, mode="grid-constant", cval=0.5
    )
    out = data.RandomRotation((angle, angle), fill=0.5)(IMAGES[:3])
    np.testing.assert_allclose(out, expected, atol=1e-6)


def test_each_image_gets_its_own_angle_from_the_whole_range():
    rows, columns = (centres(data.RandomRotation(30)(dots(10, 18))) - 10).T
    angles = np.degrees(np.arctan2(rows, columns))
    np.testing.assert_allclose(np.percentile(angles, [0, 25, 75, 100]), [-30, -15, 15, 30], atol=3)


def test_each_image_gets_its_own_shift_from_the_whole_range():
    shifts = centres(data.RandomShift((1, 4))(dots(10, 10))) - 10
    assert (np.abs(shifts) <= [1, 4]).all()
    quartiles = np.percentile(shifts / [1, 4], [0, 25, 75, 100], axis=0).T
    np.testing.assert_allclose(quartiles, [[-1, -0.5, 0.5, 1]] * 2, atol=0.1)
    assert abs(np.corrcoef(shifts.T)[0, 1]) < 0.15


def test_a_crop_is_an_exact_window_and_every_window_occurs():
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=7)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (4, 6), axis=(2, 3))
    out = data.RandomCrop((4, 6), padding=(1, 0), fill=7)(IMAGES)
    matches = (windows == out[:, :, None, None]).all(axis=(1, 4, 5))
    assert (matches.sum(axis=(1, 2)) == 1).all()
    assert matches.any(axis=0).all()


@pytest.mark.parametrize(
    ("flip", "axis"), [(data.RandomVerticalFlip, 2), (data.RandomHorizontalFlip, 3)]
)
def test_a_flip_mirrors_its_share_of_the_images_exactly(flip, axis):
    out = flip(0.25)(IMAGES)
    flipped = (out == np.flip(IMAGES, axis)).all(axis=(1, 2, 3))
    np.testing.assert_array_equal(out[~flipped], IMAGES[~flipped])
    assert 30 < flipped.sum() < 70


def test_a_flip_does_not_spread_nan_or_infinity():
    out = data.RandomHorizontalFlip(1)([[[1, np.nan, np.inf, 4]]])
    np.testing.assert_array_equal(out, [[[4, np.inf, np.nan, 1]]])


def test_composed_moves_apply_in_order():
    moves = [data.RandomCrop(5), data.RandomHorizontalFlip(), data.RandomRotation((90, 90))]
    together = data.Compose(moves)(IMAGES)
    ag.manual_seed(0)
    np.testing.assert_allclose(together, moves[2](moves[1](moves[0](IMAGES))), atol=1e-6)


def test_composed_moves_blur_only_once():
    there_and_back = [data.RandomRotation((25, 25)), data.RandomRotation((-25, -25))]
    np.testing.assert_allclose(data.Compose(there_and_back)(IMAGES), IMAGES, atol=1e-6)


def test_other_functions_run_in_their_place():
    steps = [np.sqrt, data.RandomVerticalFlip(1), lambda x: x[:, :, :2], np.negative]
    np.testing.assert_array_equal(data.Compose(steps)(IMAGES), -np.sqrt(IMAGES)[:, :, :2:-1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.bool_])
def test_the_dtype_stays_and_integers_are_rounded(dtype):
    images = (IMAGES * 255).astype(dtype)
    rotate = data.RandomRotation((20, 20))
    out = rotate(images)
    assert out.dtype == dtype
    assert np.abs(out - rotate(images.astype(np.float64))).max() <= 0.5001


def test_a_tensor_gives_a_tensor_but_the_graph_is_never_cut():
    flip = data.RandomVerticalFlip(1)
    np.testing.assert_array_equal(flip(ag.Tensor(IMAGES)).numpy(), IMAGES[:, :, ::-1])
    with pytest.raises(ag.GraphCutError):
        flip(ag.Tensor(IMAGES, requires_grad=True))


def test_an_empty_batch_stays_empty():
    assert data.RandomCrop(3)(IMAGES[:0]).shape == (0, 2, 3, 3)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: data.RandomRotation(-5), "at least 0"),
        (lambda: data.RandomRotation((10, 5)), "least, most"),
        (lambda: data.RandomRotation(np.nan), "finite"),
        (lambda: data.RandomShift((1, 2, 3)), "one or two"),
        (lambda: data.RandomCrop(2.5), "whole numbers"),
        (lambda: data.RandomCrop(3, padding=-1), "at least 0"),
        (lambda: data.RandomHorizontalFlip(2), "probability"),
        (lambda: data.RandomCrop(6)(IMAGES), r"does not fit in images of size \(5, 8\)"),
        (lambda: data.RandomShift(1)(np.zeros((100, 784))), "Reshape flat rows"),
        (lambda: data.RandomShift(1, fill=-1)(IMAGES.astype(np.uint8)), "uint8 images hold"),
        (lambda: data.RandomShift(1, fill=np.inf)(IMAGES), "finite"),
        (lambda: data.Compose([data.RandomShift(1, fill=f) for f in (0, 1)])(IMAGES), "one fill"),
        (lambda: data.Compose([data.RandomVerticalFlip]), "such as RandomShift"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises((ValueError, TypeError), match=message):
        misuse()


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
def test_a_mask_moves_with_its_image_and_no_labels_are_blended(dtype):
    labels = np.random.default_rng(0).choice([1, 5, 9], (6, 3, 4)).repeat(6, 1).repeat(6, 2)
    one_hot = np.stack([labels == label for label in (1, 5, 9)], 1).astype(np.float32)
    inner = data.Compose([data.RandomRotation(40, mask_fill=255), data.RandomShift(3)])
    moves = data.Compose([inner, lambda x: 2 * x, data.RandomCrop(15), data.RandomHorizontalFlip()])
    loader = data.DataLoader((one_hot, np.arange(6), labels.astype(dtype)), transform=moves)
    images, numbers, masks = (part.numpy() for part in next(iter(loader)))
    assert (masks.dtype, masks.shape, numbers.tolist()) == (dtype, (6, 15, 15), [*range(6)])
    assert set(np.unique(masks)) == {1, 5, 9, 255}
    assert len(np.unique(images)) > 100
    for channel, label in enumerate((1, 5, 9)):
        # The nearest pixel has at least a quarter of the weight, and any other at most half.
        assert (masks[images[:, channel] > 1.51] == label).all()
        assert (images[:, channel][masks == label] > 0.49).all()


def test_a_mask_of_another_size_is_refused():
    with pytest.raises(ag.ShapeError, match=r"same N, H and W, but got \(2, 4, 5\)"):
        data.RandomShift(1)(np.zeros((2, 3, 4, 4)), np.zeros((2, 4, 5)))


SQUARES = np.random.default_rng(0).random((2, 1, 6, 6))
FLIP = data.RandomHorizontalFlip(1)


def test_a_loader_of_arrays_must_be_told_whether_a_target_of_the_images_size_moves():
    def target(transform=FLIP, **options):
        return data.DataLoader((SQUARES, SQUARES), transform=transform, **options).gather([0, 1])[1]

    with pytest.raises(ValueError, match=r"Array 1 .* masks=True"):
        target()
    np.testing.assert_array_equal(target(masks=True), SQUARES[..., ::-1])
    np.testing.assert_array_equal(target(masks=False), SQUARES)
    np.testing.assert_array_equal(target(data.Compose([np.sqrt])), SQUARES)
    with pytest.raises(ValueError, match="needs a move"):
        target(np.sqrt, masks=True)
    with pytest.raises(ValueError, match=r"shapes \[\(1, 1, 6, 6\), \(1, 1, 3, 3\)"):
        data.DataLoader((SQUARES, SQUARES[..., :3, :3]), transform=FLIP, masks=True).gather([0])


def test_a_mask_is_never_left_behind_for_its_place_or_for_channels_that_come_last():
    image, mask = SQUARES[0], np.arange(36).reshape(6, 6)
    turn = data.RandomRotation((30, 30))
    batch = data.DataLoader([{"parts": mask, "photo": image}], transform=turn).gather([0])
    for found, expected in zip(("photo", "parts"), turn([image], [mask]), strict=True):
        np.testing.assert_array_equal(batch[found], expected)
    moves = data.Compose([lambda x: x.transpose(0, 3, 1, 2), FLIP])
    _, moved = data.DataLoader([(image.transpose(1, 2, 0), mask)], transform=moves).gather([0])
    assert moved.tolist() == [mask[:, ::-1].tolist()]
    with pytest.raises(ag.ShapeError, match="need masks of shape"):
        data.DataLoader([(image, mask[..., None])], transform=FLIP).gather([0])


def test_weights_beside_labels_do_not_get_the_label_for_uncovered_pixels():
    ones = np.ones((1, 6, 6), int)
    _, labels, weights = data.RandomRotation((45, 45), mask_fill=-100)(ones, ones, ones / 1)
    assert (labels.min(), weights.min()) == (-100, 0)
