"""What a drawing says, read back from the SVG that Graphviz makes of it."""

import gc
import weakref
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.checks.report import Culprit, Report
from autograd_nn.core import value_of
from autograd_nn.nn import functional as F
from autograd_nn.viz import draw
from tests.viz.graphs import leaf

pytest.importorskip("pygraphviz")
SVG = "{http://www.w3.org/2000/svg}"


def read(drawing):
    """The lines of text in each node, edge and box, and the picture's size in points.

    The elements of arrays are apart from the other lines, under the first of those.
    """
    root = ElementTree.fromstring(drawing._repr_svg_())
    found = {"node": [], "edge": [], "cluster": []}
    fills, elements = {}, {}
    for group in root.iter(f"{SVG}g"):
        if group.get("class") in found:
            texts = [(x.text, "Courier" in x.get("font-family")) for x in group.iter(f"{SVG}text")]
            lines = [text for text, is_element in texts if not is_element]
            found[group.get("class")].append(lines)
            if lines:
                fills[lines[0]] = group[1].get("fill")
                elements[lines[0]] = [text for text, is_element in texts if is_element]
    width, height = map(float, root.get("viewBox").split()[2:])
    return SimpleNamespace(
        nodes=found["node"],
        edges=found["edge"],
        boxes=found["cluster"],
        titles=[lines[0] for lines in found["node"]],
        counts=sorted(lines[0] for lines in found["cluster"] if lines[0].startswith("x")),
        text="\n".join(text.text for text in root.iter(f"{SVG}text")),
        fills=fills,
        elements=elements,
        width=width,
        height=height,
    )


def shopping():
    apples = leaf(100, "apple price") * leaf(2, "apples")
    oranges = leaf(150, "orange price") * leaf(3, "oranges")
    return (apples + oranges) * leaf(1.1, "tax")


@pytest.mark.parametrize("backward_first", [False, True])
class TestBeforeAndAfterBackward:
    def edges(self, y, backward_first):
        if backward_first:
            y.backward()
        return sorted(read(draw(y)).edges)

    def test_apples(self, backward_first):
        total = leaf(100) * leaf(2) * leaf(1.1)
        expected = [(100, 2.2), (2, 110), (200, 1.1), (1.1, 200), (220, 1)]
        assert self.edges(total, backward_first) == sorted([f"{v}", f"← {g}"] for v, g in expected)

    def test_apples_and_oranges(self, backward_first):
        expected = [(100, 2.2), (2, 110), (150, 3.3), (3, 165), (200, 1.1), (450, 1.1)]
        expected += [(650, 1.1), (1.1, 650), (715, 1)]
        edges = self.edges(shopping(), backward_first)
        assert edges == sorted([f"{v}", f"← {g}"] for v, g in expected)

    def test_each_use_has_its_own_share(self, backward_first):
        x = leaf(3.0, "x")
        y = x * x + x
        edges = self.edges(y, backward_first)
        assert [g for v, g in edges if v == "3"] == ["← 1", "← 3", "← 3"]
        assert ["x", "← 7"] in read(draw(y)).nodes

    def test_arrays_show_shape_and_gradient_norm(self, backward_first):
        y = (leaf([1.0, 1.0], "w") * np.array([3.0, 4.0])).sum()
        assert any(edge[:1] == ["(2,)"] for edge in self.edges(y, backward_first))
        assert ["w", "(2,)", "‖∇‖ 5"] in read(draw(y)).nodes


def test_drawing_changes_no_grad_and_releases_nothing():
    w = leaf([1.0, 2.0])
    y = (w * w).sum()
    draw(y)
    assert w.grad is None
    y.backward(retain_graph=True)
    draw(y)
    assert w.grad.tolist() == [2, 4]
    y.backward()
    assert w.grad.tolist() == [4, 8]


def test_a_drawing_keeps_no_array_alive():
    hidden = np.tanh(leaf(np.ones(5)))
    array = weakref.ref(value_of(hidden))
    drawing = draw(hidden.sum())
    del hidden
    gc.collect()
    assert array() is None
    assert "tanh" in drawing.dot


def test_scalars_keep_their_own_gradient_through_other_passes():
    x = leaf(3.0, "x")
    first = x * x
    first.backward()
    (x * 100).backward()
    assert ["x", "← 6"] in read(draw(first)).nodes
    x.grad = None
    assert ["x", "← 6"] in read(draw(first)).nodes


def test_a_cleared_grad_is_left_blank():
    w = leaf([1.0, 2.0], "w")
    y = (w * w).sum()
    y.backward()
    w.grad = None
    assert ["w", "(2,)"] in read(draw(y)).nodes


def test_partly_released_graphs_show_no_gradient_of_the_earlier_output():
    x = leaf(3.0, "x")
    square = x * x
    square.backward()
    assert ["x", "← 60"] in read(draw(square * 10)).nodes

    w = leaf([3.0, 4.0], "w")
    total = (w * w).sum()
    total.backward()
    picture = read(draw(total * 10))
    assert ["w", "(2,)"] in picture.nodes
    assert "released part of this graph" in picture.text


def test_an_array_output_is_summed_unless_given_a_gradient():
    w = leaf([1.0, 1.0], "w")
    y = w * np.array([3.0, 4.0])
    assert ["w", "(2,)", "‖∇‖ 5"] in read(draw(y)).nodes
    assert "sum of the output's elements" in read(draw(y)).text
    assert ["w", "(2,)", "‖∇‖ 8"] in read(draw(y, gradient=[0, 2])).nodes


def test_several_outputs_are_named_and_summed():
    x = leaf(3.0, "x")
    picture = read(draw({"double": x * 2, "triple": x * 3}))
    assert {"double", "triple"} <= set(picture.titles)
    assert ["x", "← 5"] in picture.nodes


def test_a_leaf_and_a_constant_are_drawn_alone():
    assert read(draw(leaf(3.0, "x"))).nodes == [["x", "3", "← 1"]]
    picture = read(draw(ag.Tensor([1.0, 2.0]) * 2))
    assert picture.nodes == [["constant", "(2,)"]]
    assert "Nothing was recorded" in picture.text


def test_operands_that_do_not_commute_are_told_apart():
    picture = read(draw(1 - leaf(6.0) / leaf(2.0)))
    assert ["divisor", "2", "← 1.5"] in picture.edges
    assert "1 −" in picture.titles


def test_repeated_indices_add_up_in_the_norm():
    x = leaf([1.0, 1.0], "x")
    assert ["x", "(2,)", "‖∇‖ 5"] in read(draw(x[[0, 0, 0, 1, 1, 1, 1]].sum())).nodes


def test_colour_tells_vanishing_from_exploding():
    tiny, huge = leaf(np.ones(4), "tiny"), leaf(np.ones(4), "huge")
    picture = read(draw((tiny * 1e-200).sum() + (huge * 1e200).sum()))
    assert ["tiny", "(4,)", "‖∇‖ 2e-200"] in picture.nodes
    assert ["huge", "(4,)", "‖∇‖ 2e200"] in picture.nodes
    red, _, blue = bytes.fromhex(picture.fills["tiny"][1:])
    assert blue > red + 100
    red, _, blue = bytes.fromhex(picture.fills["huge"][1:])
    assert red > blue + 100
    assert "vanishing" in picture.text


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((), {}, TypeError, "no tensor"),
        ((np.ones(2),), {}, TypeError, "got ndarray"),
        ((leaf(1.0),), {"depth": -1}, ValueError, "depth"),
        ((leaf(1.0),), {"max_nodes": 10**6}, ValueError, "10 to 1000"),
        ((leaf(1.0),), {"report": "fail"}, TypeError, "gradcheck"),
        ((leaf(1.0),), {"gradient": [1, 2]}, ag.ShapeError, "shape"),
        ((leaf(1.0), leaf(2.0)), {"gradient": 1}, ValueError, "one output"),
    ],
)
def test_bad_arguments_are_explained(arguments, options, error, message):
    with pytest.raises(error, match=message):
        draw(*arguments, **options)


# Loops


def recurrent(steps, collect=None):
    rng = np.random.default_rng(0)
    w, u = leaf(rng.normal(size=(3, 4)), "W"), leaf(0.3 * rng.normal(size=(4, 4)), "U")
    x, h = leaf(rng.normal(size=(steps, 2, 3)), "x"), np.zeros((2, 4))
    states = []
    for t in range(steps):
        h = np.tanh(x[t] @ w + h @ u)
        states.append(h)
    return (collect(states) if collect else h).sum()


@pytest.mark.parametrize("collect", [None, np.stack, sum])
@pytest.mark.parametrize("backward_first", [False, True])
def test_a_recurrent_loop_folds_whole(collect, backward_first):
    loss = recurrent(200, collect)
    if backward_first:
        loss.backward()
    picture = read(draw(loss))
    assert set(picture.counts) == {"x200"}
    assert len(picture.nodes) <= 15
    assert picture.titles.count("W") == picture.titles.count("tanh") == 1
    assert "next repeat" in picture.text


@pytest.mark.parametrize(
    "step",
    [
        lambda h, w: np.tanh(w * 2 + h * 0.5),
        lambda h, w: np.tanh(h * 0.5 + w * 2),
        lambda h, w: np.sin(np.cos(np.tanh(np.concatenate([h, [1.0]]) * w + 1)))[:2],
    ],
)
def test_a_first_repeat_that_is_partly_constant_counts_as_one(step):
    w, h = leaf(0.5), np.zeros(2)
    for _ in range(200):
        h = step(h, w)
    assert read(draw(h)).counts == ["x200"]


def test_a_folded_loop_shows_the_gradient_of_its_first_and_last_repeat():
    h = leaf(1.0)
    for _ in range(31):
        h = h * 0.1
    assert read(draw(h)).boxes == [["x31", "gradient by repeat", "1e-30", "1"]]


def test_the_period_follows_the_wiring_where_all_ops_are_alike():
    h = leaf(1.0)
    for _ in range(50):
        h = (h * 1.0) * h * 1.0
    assert read(draw(h)).counts == ["x50"]


@pytest.mark.parametrize(
    ("inner", "counts"), [(lambda i: 20, ["x12", "x20"]), (lambda i: 5 + i, ["x12", "x5 to x16"])]
)
def test_nested_loops_fold_inside_each_other(inner, counts):
    h = leaf(0.5)
    for i in range(12):
        for _ in range(inner(i)):
            h = np.sin(h * 1.5)
        h = np.exp(np.cos(np.tanh(h))) + 1
    assert read(draw(h)).counts == counts


def test_a_loop_whose_shapes_grow_still_folds():
    h = leaf([1.0])
    for _ in range(60):
        h = np.concatenate([h, np.sin(h[-1:])])
    assert read(draw(h.sum())).counts == ["x60"]


def test_a_long_chain_folds_without_recursion():
    h = leaf(0.5)
    for _ in range(10_000):
        h = h * 1.0001 + 0.001
    picture = read(draw(h))
    assert picture.counts == ["x10000"]
    assert "× 1.0001" in picture.titles


def test_a_shared_weight_is_drawn_near_its_uses():
    w, h = leaf(0.9, "w"), leaf(0.5)
    for _ in range(15):
        h = np.sin(h * w)
    picture = read(draw(h, fold=False))
    assert picture.titles.count("sin") == 15
    assert picture.titles.count("w") >= 5
    assert picture.width < 2000


def irregular(length, halfway=lambda h: h):
    h = leaf(0.5)
    for i, choice in enumerate(np.random.default_rng(0).integers(0, 3, length)):
        h = (np.sin, np.cos, np.tanh)[choice](halfway(h) if i == length // 2 else h)
    return h


@pytest.mark.parametrize("limit", [10, 100])
def test_what_cannot_fold_is_summarised_and_counted(limit):
    picture = read(draw(irregular(1000), max_nodes=limit, fold=False, wrap=False))
    assert len(picture.nodes) <= limit
    shown = sum(title in ("sin", "cos", "tanh") for title in picture.titles)
    assert f"{1000 - shown} ops summarised" in picture.titles


def test_many_inputs_or_outputs_stay_under_the_limit():
    inputs = [leaf([1.0, 2.0]) for _ in range(500)]
    assert "500 inputs" in read(draw(np.concatenate(inputs))).titles
    assert len(read(draw([x * 2 for x in inputs])).nodes) <= 10
    assert len(read(draw(inputs)).nodes) == 1


# Trouble


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_first_nan_stays_visible_in_a_loop_and_in_a_summary():
    h = leaf(0.5)
    for step in range(200):
        h = np.sqrt(h + (-9 if step == 57 else 1))
    picture = read(draw(h))
    assert picture.nodes.count(["sqrt", "NaN starts here"]) == 1
    assert picture.counts == ["x142", "x57"]

    picture = read(draw(irregular(1000, lambda h: np.log(h - 9))))
    assert ["log", "NaN starts here"] in picture.nodes
    assert "summarised" in picture.text


def test_a_nan_whose_origin_is_gone_is_not_said_to_start_later():
    with np.errstate(invalid="ignore"):
        y = np.log(leaf([-1.0, 1.0])).sum()
    assert ["log", "NaN starts here"] in read(draw(y)).nodes
    y.backward()
    assert ["sum", "NaN first seen here"] in read(draw(y)).nodes


def test_a_real_report_marks_its_culprit():
    cube = ag.primitive(lambda x: x**3, lambda g, out, x: 2 * x**2 * g, name="cube")

    def f(x):
        return np.sin(cube(x) + 1)

    report = ag.gradcheck(f, (0.5,), raise_exception=False)
    for drawing in draw(report=report), draw(f(leaf(0.5)), report=report):
        assert [lines[0] for lines in read(drawing).nodes if "gradcheck culprit" in lines] == [
            "cube"
        ]


def test_an_infinite_gradient_is_marked_where_it_starts():
    assert ["sqrt", "inf gradient starts here"] in read(draw(np.sqrt(leaf(0.0) * 2) + 1)).nodes


def test_a_rule_that_raises_is_marked():
    broken = ag.primitive(np.sin, lambda g, out, x: 1 // 0, name="broken")
    picture = read(draw(broken(leaf(1.0)) * 2))
    assert ["broken", "backward fails here"] in picture.nodes
    assert "ZeroDivisionError" in picture.text


def test_a_culprit_is_found_in_the_checked_graph_and_in_one_built_again():
    def build():
        h = leaf(0.5)
        for _ in range(50):
            h = np.sin(h)
        return h

    checked = build()
    culprit = Culprit("sin", "rule", None, checked.node.parents[0], occurrence=48)
    report = Report("fail", "", culprits=[culprit], output=checked)
    for drawing in draw(report=report), draw(build(), report=report):
        picture = read(drawing)
        assert picture.nodes.count(["sin", "gradcheck culprit"]) == 1
        assert picture.counts == ["x48"]
    assert "sin, is not in this graph" in read(draw(leaf(1.0) * 2, report=report)).text


# Modules


class Residual(nn.Module):
    def __init__(self, activation=np.tanh):
        super().__init__()
        self.inner = nn.Linear(4, 4)
        self.activation = activation

    def forward(self, x):
        return x + self.activation(self.inner(x))


def test_depth_chooses_which_modules_are_open():
    y = nn.Sequential(Residual(), nn.Linear(4, 2))(np.ones((3, 4))).sum()
    assert "Sequential" in read(draw(y, depth=0)).titles
    assert {"0: Residual", "1: Linear"} <= set(read(draw(y, depth=1)).titles)
    assert {"0.inner: Linear", "tanh"} <= set(read(draw(y)).titles)
    opened = read(draw(y, depth=3))
    assert ["0.inner: Linear"] in opened.boxes
    assert opened.titles.count("weight") == 2


@pytest.mark.parametrize("backward_first", [False, True])
def test_a_closed_layer_lists_its_parameters_gradient_norms(backward_first):
    y = nn.Sequential(nn.Linear(2, 1), nn.Identity())(np.array([[3.0, 4.0]] * 2)).sum()
    if backward_first:
        y.backward()
    [layer] = [lines for lines in read(draw(y, depth=1)).nodes if lines[0] == "0: Linear"]
    assert layer[1:3] == ["weight (1, 2)", "‖∇‖ 10"]
    assert layer[4] == "← 2"


def test_repeated_modules_fold():
    picture = read(draw(nn.Sequential(*[Residual() for _ in range(20)])(np.ones((3, 4))).sum()))
    assert picture.counts == ["x20"]
    assert ["0…19: Residual"] in picture.boxes


@pytest.mark.filterwarnings("ignore:invalid value")
def test_trouble_keeps_a_module_open():
    model = nn.Sequential(Residual(), Residual(lambda h: np.log(h - 99)))
    picture = read(draw(model(np.ones((3, 4))).sum(), depth=0))
    assert ["log", "NaN starts here"] in picture.nodes
    assert "0: Residual" in picture.titles


def test_a_deep_cnn_fits_one_screen_at_full_size():
    layers, channels = [], 1
    for i, (filters, padding) in enumerate([(16, 1), (16, 1), (32, 1), (32, 2), (64, 1), (64, 1)]):
        layers += [nn.Conv2d(channels, filters, 3, padding=padding), nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * (i % 2)
        channels = filters
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 50), nn.ReLU(), nn.Linear(50, 10))
    picture = read(draw(F.cross_entropy(model(np.ones((1, 1, 28, 28), np.float32)), [3])))
    assert sum(title.endswith("Conv2d") for title in picture.titles) == 6
    # At one pixel for each point, the smallest text is still 10 pixels high.
    assert picture.width < 1920
    assert picture.height < 1080
