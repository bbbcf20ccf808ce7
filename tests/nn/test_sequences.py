"""Recurrent layers and attention at sizes where they run as loops inside a plan."""

from unittest import mock

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.kernels import numpy_only
from autograd_nn.kernels.program import Program
from autograd_nn.nn import functional as F
from tests.nn.peer import normal

both_ways = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
LAYERS = {
    "LSTM": lambda: nn.LSTM(3, 8, bidirectional=True, batch_first=True),
    "GRU": lambda: nn.GRU(3, 8, 2, bias=False, batch_first=True),
    "ReLU": lambda: nn.RNN(3, 8, nonlinearity="relu", batch_first=True),
}


def results(function, arrays, parameters=(), compiled=False, **options):
    """The function's value, and the gradients of a loss that weighs each element differently."""

    def run(*leaves):
        out = function(*leaves)
        loss = (out * normal(*out.shape)).sum()
        return [out, *ag.gradients(loss, [*leaves, *parameters], **options)]

    run = ag.compile(run, at_once=True) if compiled else run
    return [x.numpy() for x in run(*[ag.Tensor(x, requires_grad=True) for x in arrays])]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-11, equal_nan=False, strict=True)


@both_ways
@pytest.mark.parametrize("name", LAYERS)
def test_the_native_loop_over_time_agrees_with_the_plain_one(name, compiled):
    layer = LAYERS[name]().astype(np.float64)
    # There is work for several threads, and the rows do not divide evenly among them.
    case = (lambda x: layer(x)[0]), [normal(19, 90, 3)], list(layer.parameters())
    with numpy_only():
        expected = results(*case)
    assert_same(results(*case, compiled), expected)


def test_a_longer_sequence_makes_no_longer_plan():
    def calls(length):
        layer = nn.LSTM(3, 8, dtype=np.float64)
        with mock.patch.object(Program, "__init__", autospec=True, side_effect=build) as spy:
            results(lambda x: layer(x)[0], [normal(length, 2, 3)], compiled=True)
        stages = spy.call_args.args[1].stages
        assert not any(stage.function for stage in stages)
        return sum(len(run.calls) for stage in stages for task in stage.tasks for run in task)

    build = Program.__init__
    assert calls(4000) < 2 * calls(500) < 500


@pytest.mark.parametrize("way", [{}, {"compiled": True}, {"create_graph": True}], ids=str)
@pytest.mark.parametrize("name", ["GRU", "ReLU"])
def test_nan_after_the_last_used_step_changes_no_gradient(name, way):
    layer = LAYERS[name]().astype(np.float64)

    def before_the_padding(x):
        out = layer(x)[0]
        return np.concatenate([out[0, :30], out[1]])

    case = before_the_padding, [x := normal(2, 40, 3)], list(layer.parameters())
    expected = results(*case)
    x[0, 30:] = np.nan
    assert_same(results(*case, **way), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_state_that_overflows_after_the_last_used_step_changes_no_gradient():
    layer = nn.RNN(1, 1, nonlinearity="relu", bias=False)
    layer.weight_ih_l0.data, layer.weight_hh_l0.data = [[1]], [[1e10]]
    out = layer(np.ones((8, 1)))[0]
    assert np.isinf(out[-1].item())
    out[1].sum().backward()
    assert layer.weight_hh_l0.grad.item() == 1


def by_hand(q, k, v, visible, bias=0):
    return F.softmax(np.where(visible, q @ k.mT / q.shape[-1] ** 0.5 + bias, -np.inf)) @ v


@both_ways
@pytest.mark.parametrize(("length", "keys"), [(70, 70), (70, 40), (40, 70)])
def test_causal_attention_in_blocks_agrees_with_the_formula(length, keys, compiled):
    # The heads share their keys and values.
    inputs = normal(3, 5, length, 8), normal(3, 1, keys, 8), normal(3, 1, keys, 16)
    with numpy_only():
        expected = results(lambda *xs: by_hand(*xs, np.tri(length, keys, dtype=bool)), inputs)

    def attend(*inputs):
        return F.scaled_dot_product_attention(*inputs, is_causal=True)

    assert_same(results(attend, inputs, compiled=compiled), expected)


@both_ways
@pytest.mark.parametrize("shape", [(2, 1, 300), (250, 300), (250, 1)], ids=str)
def test_a_mask_of_floats_gets_its_gradient_from_every_block(shape, compiled):
    inputs = normal(2, 250, 8), normal(2, 300, 8), normal(2, 300, 8, seed=1), normal(*shape)
    with numpy_only():
        expected = results(lambda q, k, v, bias: by_hand(q, k, v, True, bias), inputs)
    assert_same(results(F.scaled_dot_product_attention, inputs, compiled=compiled), expected)


@both_ways
def test_padding_of_nan_reaches_no_weight_before_attention(compiled):
    layer, seen = nn.Linear(8, 8, dtype=np.float64), np.arange(100) < 90

    def attend(q, memory):
        return F.scaled_dot_product_attention(q, *[layer(memory)] * 2, seen)

    case = attend, [normal(4, 100, 8), memory := normal(4, 100, 8, seed=1)], [layer.weight]
    expected = results(*case)
    memory[:, 90:] = np.nan
    assert_same(results(*case, compiled), expected)


@both_ways
def test_an_infinite_value_spoils_only_the_later_queries_in_its_column(compiled):
    q, k, v = (normal(8, 70, 8, seed=seed) for seed in range(3))
    v[1, 50, 2] = np.inf
    attend = ag.compile(F.scaled_dot_product_attention, at_once=True)
    out = (attend if compiled else F.scaled_dot_product_attention)(q, k, v, is_causal=True)
    assert np.argwhere(~np.isfinite(out.numpy())).tolist() == [[1, i, 2] for i in range(50, 70)]


@both_ways
@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_scales_the_weights_that_it_keeps_and_the_gradients_follow(is_causal, compiled):
    visible = np.tri(70, dtype=bool) | (not is_causal)
    # These values make the result the weights themselves.
    inputs = normal(8, 70, 8), normal(8, 70, 8, seed=1), np.eye(70)

    def attend(*inputs):
        return F.scaled_dot_product_attention(*inputs, dropout_p=0.25, is_causal=is_causal)

    found = results(attend, inputs, compiled=compiled)
    kept = found[0] != 0
    assert kept[:, visible].mean() == pytest.approx(0.75, abs=0.02)

    def with_those_kept(q, k, v):
        return by_hand(q, k, np.eye(70), visible) * kept / 0.75 @ v

    with numpy_only():
        assert_same(found, results(with_those_kept, inputs))
