"""What a picture marks, and the numbers and colours that it gives."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from autograd_nn.viz import draw
from autograd_nn.viz.graph.writing import colours
from tests.viz.graphs import GRAPHS, leaf, normal
from tests.viz.test_graph import read

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def marks(drawing):
    nodes = read(drawing).nodes
    return [(x[0], x[-1]) for x in nodes if x[-1].endswith(("here", "culprit", "wrong"))]


def footnotes(drawing):
    return read(drawing).text.replace("\n", " ")


def test_a_nan_weight_is_marked_and_the_causal_masks_are_not():
    drawing = GRAPHS["transformer_with_nan"]()
    assert marks(drawing) == [("blocks.3.attention.key: Linear", "weight: NaN comes in here")]
    assert "NaN is in 1 of 256 elements, at [2, 5]." in footnotes(drawing)


@pytest.mark.parametrize("size", [4, 20])
@pytest.mark.parametrize(
    "hide",
    [
        lambda scores, seen: np.where(seen, scores, -np.inf),
        lambda scores, seen: scores + np.where(seen, 0, -np.inf),
    ],
)
@pytest.mark.parametrize("fault", [0.0, np.nan, np.inf])
def test_a_mask_is_innocent_beside_the_real_cause(size, hide, fault):
    scores = np.zeros((size, size))
    scores[2, 1] = fault
    y = ag.logsumexp(hide(leaf(scores, "s") * 2, np.tri(size, dtype=bool)), -1).sum()
    expected = [("s", f"{'NaN' if np.isnan(fault) else 'inf'} comes in here")] if fault else []
    assert marks(draw(y)) == expected


def test_a_mask_that_hides_a_whole_row_is_the_cause():
    y = F.softmax(np.where(np.tri(3, k=-1, dtype=bool), leaf(np.ones((3, 3))), -np.inf), -1)
    assert marks(draw(y.sum())) == [("where(·, ·, -inf)", "inf starts here")]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 0, np.log(x), 0),
        lambda x: np.sqrt(x)[2],
        lambda x: np.sqrt(np.where(x > 0, x, 0)),
    ],
)
def test_what_is_dropped_before_the_result_is_not_marked(function):
    picture = read(draw(function(leaf([-1.0, 0.0, 4.0])).sum()))
    assert " here" not in picture.text
    assert not any("NaN" in lines for lines in picture.nodes)


def test_a_nan_says_which_inputs_caused_it_and_how_many():
    y = np.log(leaf([1.0, -2.0, 3.0, -0.5, -7.0], "p"))[:4].sum()
    text = footnotes(draw(y))
    assert "in 2 of 5 elements. At [1], p = -2. At [3], p = -0.5." in text


def test_a_bad_gradient_says_which_inputs_caused_it():
    text = footnotes(draw(np.sqrt(leaf([4.0, 0.0], "p")).sum()))
    assert "inf of the gradient for p in 1 of 2 elements. At [1], p = 0." in text


def test_an_op_that_hands_one_nan_on_and_makes_another_is_marked_too():
    y = np.log(leaf([np.nan, -1.0], "p")).sum()
    assert sorted(marks(draw(y))) == [("log", "NaN starts here"), ("p", "NaN comes in here")]


@pytest.mark.parametrize("where", ["inputs", "targets"])
@pytest.mark.parametrize("rows", [3, 300])
def test_a_nan_that_comes_in_with_the_data_is_marked_there(where, rows):
    data = {"inputs": normal(rows, 2), "targets": normal(rows, 1)}
    data[where][1, 0] = np.nan
    loss = ((nn.MLP([2, 3, 1])(data["inputs"]) - data["targets"]) ** 2).mean()
    drawing = draw(loss)
    assert marks(drawing) == [("constant", "NaN comes in here")]
    assert f"1 of {data[where].size} elements" in footnotes(drawing)


def test_a_nan_in_one_step_of_the_data_stays_out_of_the_fold():
    w, h, steps = leaf(np.ones(2)), leaf(np.zeros(2)), np.ones((40, 2))
    steps[25, 1] = np.nan
    for x in steps:
        h = np.tanh(x * w + h)
    assert marks(draw(h.sum())) == [("constant", "NaN comes in here")]


def test_a_culprit_has_both_values_the_hint_and_the_line():
    text = footnotes(GRAPHS["wrong_rule"]())
    assert "Gradient check: FAIL" in text
    assert "claimed 0.5, numerical 0.75" in text
    assert "Hint: " in text
    assert "Called at graphs.py:" in text
    assert "The faulty line is at graphs.py:" in text
    assert "tests/viz" not in text


@pytest.mark.parametrize(
    ("function", "place"),
    [
        (lambda x: np.sin(x * x.detach()) * 3, ("× 0.5", "the graph is cut here")),
        (lambda x: np.sin(x * x.item()) * 3, ("× 0.5", "the graph is cut here")),
        (lambda x: np.sin(x * (x.item() + 1)), ("× 1.5", "the graph is cut here")),
        (lambda x: x * 0.5 * 2 * (x.detach() * 3) * 4, ("× 1.5", "the graph is cut here")),
        (lambda x: x.detach() * 2, ("constant", "the graph is cut on the way here")),
    ],
)
def test_a_check_that_fails_by_a_cut_does_not_look_healthy(function, place):
    drawing = ag.gradcheck(function, (0.5,), raise_exception=False).draw()
    assert place in marks(drawing)
    assert "Gradient check: FAIL" in footnotes(drawing)
    assert "claimed" in footnotes(drawing)


def test_a_check_that_meets_a_nan_gives_its_cause():
    text = footnotes(ag.gradcheck(lambda x: np.log(x) + 1, (-2.0,), raise_exception=False).draw())
    assert "Here, x = -2." in text
    assert "did not keep" not in text


def test_a_check_that_passes_marks_nothing():
    drawing = ag.gradcheck(np.sin, (0.5,)).draw()
    assert marks(drawing) == []
    assert "Gradient check: PASS" in footnotes(drawing)


def test_an_exact_zero_is_not_coloured_as_vanishing():
    picture = read(draw(leaf(1.0, "dead") * 0 + leaf(1.0, "tiny") * 1e-30))
    red, _, blue = bytes.fromhex(picture.fills["dead"][1:])
    assert abs(blue - red) < 10
    assert picture.fills["dead"] not in (picture.fills["tiny"], "#ffffff")
    assert "exactly 0" in picture.text


def contrast(*pair):
    """As WCAG 2 defines it, of two colours with channels from 0 to 255."""
    channels = np.array(pair) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    dark, light = sorted(linear @ [0.2126, 0.7152, 0.0722])
    return (light + 0.05) / (dark + 0.05)


@pytest.mark.parametrize("ink", [colours.INK, colours.GRADIENT, colours.ALARM])
def test_text_can_be_read_on_every_fill(ink):
    for gradient in [0, np.nan, *10.0 ** np.arange(-12, 13)]:
        pair = (list(bytes.fromhex(x[1:])) for x in (ink, colours.colour_of(gradient)))
        assert contrast(*pair) >= 4.5


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (4225.4568, "4225.46"),
        (1000 + 1 / 3, "1000.33"),
        (1000.00001, "≈1000"),
        (3912.46, "3912.46"),
    ],
)
def test_a_rounded_number_does_not_pass_for_an_exact_one(value, text):
    assert read(draw(leaf(value, "x"))).nodes == [["x", text, "← 1"]]


def test_a_small_array_shows_its_numbers_and_those_of_its_gradient():
    x, w = np.array([[1.0, 2.0], [3.0, 4.0]]), leaf([[5.0, 6.0], [7.0, 8.0]], "W")
    product = x @ w
    product.name = "product"
    elements = read(draw((product + 1).sum())).elements
    assert elements["W"] == ["5", "6", "7", "8", "4", "4", "6", "6"]
    assert elements["product"] == ["19", "22", "43", "50", "1", "1", "1", "1"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backward_first", [False, True])
def test_a_complex_number_keeps_its_imaginary_part(backward_first):
    y = abs(leaf(3 + 4j, "z") * 2j)
    if backward_first:
        y.backward()
    picture = read(draw(y))
    assert ["z", "3+4j", "‖∇‖ 2"] in picture.nodes
    assert picture.elements["z"] == ["1.2+1.6j"]
    assert "-8+6j" in picture.text


def test_two_constants_of_one_name_keep_their_own_numbers():
    a, b = (ag.Tensor(x, name="c") for x in ([1.0, 2.0], [3.0, 4.0]))
    assert read(draw(leaf([1.0, 1.0]) * a * b)).titles.count("c") == 2


def test_a_drawing_runs_no_hook_and_says_so():
    x, calls = leaf(3.0, "x"), []
    x.register_hook(calls.append)
    assert "without the tensors' hooks" in read(draw(x * x)).text
    assert calls == []


def test_a_cut_is_found_among_like_calls_in_a_graph_that_is_computed_again():
    def f(x):
        return x * 2 * (x.item() + 1) * 3

    report = ag.gradcheck(f, (0.5,), raise_exception=False)
    assert ("× 1.5", "the graph is cut here") in marks(draw(f(leaf(0.5)), report=report))


def test_a_cut_input_is_not_put_down_to_an_op_that_happens_to_equal_it():
    report = ag.gradcheck(lambda x, y: x * 4 * y.item(), (0.5, 2.0), raise_exception=False)
    assert report.cut.op == "multiply" and "comes from" not in footnotes(report.draw())


def test_a_tensor_that_is_given_under_two_keys_has_both_names():
    y = leaf(2.0) * 3
    assert "loss, cost" in draw({"loss": y, "cost": y}).dot


def test_a_kink_gives_the_slope_taken_and_no_numerical_one():
    report = ag.gradcheck(lambda x: F.relu(x) - F.relu(-x), (0.0,), raise_exception=False)
    text = footnotes(report.draw())
    assert "at 0: taken as 0." in text and "numerical" not in text


def test_a_culprit_with_several_outputs_says_which_is_wrong():
    both = ag.primitive(lambda x: (x * 2, x * 3), lambda g, out, x: (g[0] + g[1]) * 2, outputs=2)
    report = ag.gradcheck(lambda x: sum(both(x)), (0.5,), raise_exception=False)
    assert "d output 1 / d input at 0.5: claimed 2, numerical 3" in footnotes(report.draw())
