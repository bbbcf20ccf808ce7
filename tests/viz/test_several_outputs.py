"""Drawings of ops with several outputs or residuals, and of the graphs that transforms make."""

import dataclasses

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.viz import draw
from tests.viz.graphs import leaf
from tests.viz.test_graph import Residual, read

powers = ag.primitive(
    lambda x: (x**2, x**3),
    lambda g, out, x: 2 * x * g[0] + 3 * out[0] * g[1],
    name="powers",
    outputs=2,
)
cube = ag.primitive(
    lambda x: (x**3, x**2), lambda g, out, x: 3 * out[1] * g, name="cube", residuals=1
)


@pytest.fixture(params=["live", "released"])
def picture_of(request):
    def picture_of(y, **options):
        if request.param == "released":
            y.backward()
        return read(draw(y, **options))

    return picture_of


def test_each_output_has_its_own_edge(picture_of):
    a, b = powers(leaf(2.0, "x"))
    picture = picture_of(a * b)
    assert sorted(picture.titles) == ["output", "powers", "x", "×"]
    assert sorted(picture.edges) == [
        ["2", "← 80"],
        ["32", "← 1"],
        ["output 0", "4", "← 8"],
        ["output 1", "8", "← 4"],
    ]
    assert "‖∇‖" not in picture.text


def test_an_unused_output_is_left_out_and_one_used_twice_shows_its_total(picture_of):
    _, b = powers(leaf(2.0, "x"))
    picture = picture_of(b * b)
    assert ["powers", "output 1 ← 16"] in picture.nodes
    assert "output 0" not in picture.text


def test_outputs_that_are_drawn_together_keep_their_names_and_gradients():
    a, b = powers(leaf([1.0, 0.0, 0.0, 0.0], "x"))
    picture = read(draw({"a": a, "b": b}))
    assert sorted(picture.titles) == ["a", "b", "powers", "x"]
    assert ["x", "(4,)", "‖∇‖ 5"] in picture.nodes
    assert ["output 1", "(4,)", "‖∇‖ 2"] in picture.edges


def test_an_output_of_a_released_op_shows_no_gradient_of_its_sibling():
    a, b = powers(leaf(2.0, "x"))
    a.backward()
    picture = read(draw(b * 10))
    assert sorted(picture.edges) == [["2"], ["80", "← 1"], ["output 1", "8", "← 10"]]
    assert "released part of this graph" in picture.text


def test_a_residual_does_not_show(picture_of):
    picture = picture_of(cube(leaf(2.0, "x")) * 5)
    assert sorted(picture.edges) == [["2", "← 60"], ["40", "← 1"], ["8", "← 5"]]


def test_a_recorded_backward_pass_uses_the_same_output():
    x = leaf(2.0, "x")
    a, b = powers(x)
    (a + b).backward(create_graph=True)
    picture = read(draw(x.grad + a))  # 2x + 3x² + x²
    assert ["powers", "output 0 ← 4"] in picture.nodes
    assert ["x", "← 18"] in picture.nodes


@pytest.mark.parametrize("shape", [(), (3,)])
def test_trouble_is_marked_at_the_op_and_follows_only_its_own_output(shape):
    split = ag.primitive(
        lambda x: (x, x * np.nan), lambda g, out, x: g[0] + g[1], name="split", outputs=2
    )
    good, bad = split(leaf(np.ones(shape)))
    with np.errstate(invalid="ignore"):
        picture = read(draw(np.sqrt(-good) + np.sin(bad)))
    assert ["split", "NaN starts here"] in picture.nodes
    assert ["sqrt", "NaN starts here"] in picture.nodes
    assert ["sin", "NaN"] in picture.nodes


def test_a_rule_that_raises_is_marked_at_the_op():
    broken = ag.primitive(lambda x: (x, x), lambda g, out, x: 1 // 0, name="broken", outputs=2)
    assert ["broken", "backward fails here"] in read(draw(broken(leaf(1.0))[1] * 2)).nodes


def test_a_loop_folds_although_its_last_repeat_uses_one_output(picture_of):
    h = c = leaf(np.full(3, 0.1))
    for _ in range(30):
        h, c = powers(np.sin(h) + c)
    picture = picture_of(h.sum())
    assert picture.counts == ["x30"]
    assert {"next repeat, output 0", "next repeat, output 1"} <= {e[0] for e in picture.edges if e}


def test_an_lstm_is_one_op_however_long(picture_of):
    states, _ = nn.LSTM(3, 4)(np.ones((30, 30, 3)))
    picture = picture_of(states.sum(), depth=2)
    assert picture.counts == []
    assert picture.titles.count("lstm") == 1


def test_a_new_op_is_drawn_from_its_definition():
    scale = ag.primitive(
        lambda x, a, b: a * x + b, lambda g, out, x, a, b: a * g, None, lambda g, *_: g
    )
    scale = dataclasses.replace(scale, label="affine", input_names=("", "gain", "offset"))
    picture = read(draw(scale(leaf(2.0), 3, leaf(1.0))))
    assert "affine, gain = 3" in picture.titles
    assert ["offset", "1", "← 1"] in picture.edges


def test_a_primitive_does_not_borrow_the_symbol_of_its_namesake():
    add = ag.primitive(np.hypot, *[lambda g, out, a, b: g] * 2, name="add")
    assert "add(·, 4)" in read(draw(add(leaf(3.0), 4))).titles


# Transforms


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("backward_first", [False, True])
@pytest.mark.parametrize(
    "block",
    [
        lambda x: np.tanh(cube(x.sum()) * powers(x)[1]),
        lambda x: np.exp(np.log(x * 2 - 1) + 1),
        lambda x: np.where(x > 0.5, np.sqrt(x - 0.5), 0),
    ],
)
def test_a_checkpoint_is_drawn_as_the_plain_function_is(block, backward_first):
    def dot(f):
        y = f(leaf([0.1, 0.9], "x")).sum()
        if backward_first:
            y.backward()
        return draw(y).dot

    assert dot(ag.checkpoint(block)) == dot(block)


def test_a_nan_is_traced_back_through_arrays_that_no_rule_kept():
    with np.errstate(invalid="ignore"):
        y = (np.log(leaf([-1.0, 1.0]) + 0) + 1 - 2).sum()
    assert ["log", "NaN starts here"] in read(draw(y)).nodes


def test_a_module_that_is_checkpointed_in_passing_keeps_its_path():
    class Net(nn.Module):
        def __init__(self):
            self.block = Residual()

        def forward(self, x):
            return ag.checkpoint(self.block)(x)

    assert ["block: Residual"] in read(draw(Net()(np.ones((3, 4))))).boxes


def test_vmap_shows_the_whole_batch():
    x = leaf(np.ones((4, 1)), "x")
    picture = read(draw(ag.vmap(lambda row: np.sum(np.multiply(*powers(row))))(x)))
    assert ["x", "(4, 1)", "‖∇‖ 10"] in picture.nodes


def test_functional_call_shows_the_given_weights_and_not_the_modules_own(picture_of):
    model = nn.Sequential(nn.Linear(2, 1, bias=False))
    y = nn.functional_call(model, {"0.weight": leaf([[1.0, 1.0]], "w")}, np.array([3.0, 4.0]))
    picture = picture_of(y.sum())
    assert ["w", "(1, 2)", "‖∇‖ 5"] in picture.nodes
    assert "weight" not in picture.text


def test_a_drawing_inside_grad_has_gradients():
    pictures = []
    ag.grad(lambda x: pictures.append(read(draw(x * 3))) or x)(2.0)
    assert ["2", "← 3"] in pictures[0].edges
