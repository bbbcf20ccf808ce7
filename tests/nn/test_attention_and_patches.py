import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.nn import functional as F
from tests.nn.peer import assert_same_function, normal

QKV = normal(2, 3, 4, 5), normal(2, 3, 6, 5), normal(2, 3, 6, 7)
VISIBLE = (normal(2, 1, 4, 6) > 0) | np.eye(4, 6, dtype=bool)


@pytest.mark.parametrize(
    ("mask", "options"),
    [
        ([], {}),
        ([], {"is_causal": True}),
        ([], {"scale": 0.3}),
        ([VISIBLE], {}),
        ([np.where(VISIBLE, normal(4, 6), -np.inf)], {}),
    ],
)
def test_attention_matches_pytorch(torch, mask, options):
    assert_same_function(
        torch,
        lambda *xs: F.scaled_dot_product_attention(*xs, **options),
        lambda *xs: torch.nn.functional.scaled_dot_product_attention(*xs, **options),
        *QKV,
        *mask,
    )


def test_a_mask_and_causality_combine():
    both = F.scaled_dot_product_attention(*QKV, VISIBLE, is_causal=True)
    expected = F.scaled_dot_product_attention(*QKV, VISIBLE & np.tri(4, 6, dtype=bool))
    np.testing.assert_array_equal(both.numpy(), expected.numpy())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("as_mask", [lambda seen: seen, lambda seen: np.where(seen, 0, -np.inf)])
def test_a_query_that_sees_no_key_gives_zeros_and_no_gradient(as_mask):
    seen = np.arange(4)[:, None] > 0
    q, k, v = (ag.Tensor(x, requires_grad=True) for x in QKV)
    out = F.scaled_dot_product_attention(q, k, v, as_mask(seen))
    assert (out[:, :, 0] == 0).all()
    rest = F.scaled_dot_product_attention(q[:, :, 1:], k, v)
    grads = [ag.gradients((y**2).sum(), [q, k, v]) for y in (out, rest)]
    for found, expected in zip(*grads, strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("settings", [(1,), (3,), ((2, 3), (2, 1), (1, 2), (2, 3))])
def test_unfold_and_fold_match_pytorch(torch, batch, settings):
    theirs, x = torch.nn.functional, normal(*batch, 3, 6, 7)
    assert_same_function(
        torch, lambda x: F.unfold(x, *settings), lambda x: theirs.unfold(x, *settings), x
    )
    assert_same_function(
        torch,
        lambda x: F.fold(x, (6, 7), *settings),
        lambda x: theirs.fold(x, (6, 7), *settings),
        normal(*F.unfold(x, *settings).shape),
    )


def test_im2col_turns_convolution_into_a_matrix_product():
    x, weight = normal(2, 3, 7, 7), normal(4, 3, 3, 3)
    product = F.im2col(x, 3, stride=2, padding=1) @ weight.reshape(4, -1).T
    expected = F.conv2d(x, weight, stride=2, padding=1).transpose(0, 2, 3, 1).reshape(-1, 4)
    np.testing.assert_allclose(product.numpy(), expected.numpy(), atol=1e-12)


def test_col2im_is_the_transpose_of_im2col():
    x, settings = normal(2, 3, 7, 6), {"stride": 2, "padding": 1, "dilation": (1, 2)}
    rows = F.im2col(x, (3, 2), **settings)
    other = normal(*rows.shape)
    images = F.col2im(other, x.shape, (3, 2), **settings)
    assert (images * x).sum().item() == pytest.approx((rows * other).sum().item())
