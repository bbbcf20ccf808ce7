"""Seeing the page and getting about in it: on any screen, by any input, and in a notebook."""

import numpy as np
import pytest

from autograd_nn import nn
from autograd_nn.viz import draw
from benchmarks.drawing import Transformer, transformer_loss
from tests.viz.graphs import GRAPHS, leaf
from tests.viz.test_graph_marks import contrast
from tests.viz.test_html import apples, forward, press, texts


def scale(page):
    return page.evaluate("document.querySelector('#canvas svg').getScreenCTM().a")


def toggle(page, label):
    page.get_by_role("button", name=label).first.dispatch_event("click")
    return sorted(texts(page, ".cluster.module text"))


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_is_readable_as_it_opens(visit, name):
    found = visit(GRAPHS[name]()).evaluate("measurePicture()")
    assert found["smallest"] >= 9.99
    assert found["overlaps"] == 0
    # The modules around a mark stay open, even if the picture must then be scrolled.
    assert found["outside"] == 0 or name == "transformer_with_nan"


def test_a_transformers_page_is_small_and_can_be_searched(visit, tmp_path):
    drawing = draw(transformer_loss(Transformer(12, 64)))
    assert drawing.save(tmp_path / "page.html").stat().st_size < 5e6
    page = visit(drawing)
    press(page, "/")
    page.keyboard.type("blocks.7.attention.key\n")
    assert texts(page, ".node.selected text")[0] == "key: Linear"
    assert page.inner_text("#details h2") == "blocks.7.attention.key: Linear"
    assert page.input_value("#repeats input[type=number]") == "8"
    page.fill("#search", "softmax")
    assert page.inner_text("#results h2") == "1 result"


def test_opening_a_module_keeps_the_step_the_zoom_and_the_other_modules(visit):
    layers = [nn.Linear(2 + i, 3 + i) for i in range(7)]
    page = visit(draw(nn.Sequential(*layers)(np.ones((2, 2))).sum(), depth=0, fold=False))
    assert toggle(page, "Open Sequential") == ["Sequential"]
    press(page, "b", "ArrowRight", "ArrowRight", "+")
    before = scale(page), texts(page, "#step .amount")
    for i in range(7):
        assert len(toggle(page, f"Open {i}: Linear")) == i + 2
    assert (scale(page), texts(page, "#step .amount")) == (pytest.approx(before[0]), before[1])
    assert toggle(page, "Close Sequential") == []
    assert len(toggle(page, "Open Sequential")) == 8
    assert page.inner_text("#status") == "Backward pass, step 3 of 8"


@pytest.mark.parametrize("width", [1280, 390])
def test_a_skip_connection_is_one_unbroken_line_through_the_rows(visit, width):
    page = visit(GRAPHS["resnet_block"](), width)
    ends = page.evaluate("forksIntoSum()")
    assert ends == [False, True]


def test_dragging_pans_and_the_wheel_zooms(visit):
    page = visit(apples())
    node = page.locator(".node").first
    start = node.bounding_box()
    page.mouse.move(600, 100)
    page.mouse.down()
    page.mouse.move(650, 130)
    page.mouse.up()
    moved = node.bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((50, 30), abs=1)
    page.dispatch_event("#canvas", "wheel", {"deltaY": -300})
    assert node.bounding_box()["width"] > 1.5 * start["width"]
    page.click("#fit")
    assert node.bounding_box() == pytest.approx(start, abs=1)


def test_on_a_phone_nothing_overflows_no_number_breaks_and_a_pinch_zooms(visit):
    page = visit(draw(np.sin(leaf(-1234.56789e-12) * leaf(98765.4321) * leaf(np.pi))), 390, 760)
    assert page.evaluate("measurePicture()")["outside"] == 0
    for _ in range(6):
        forward(page)
        assert page.evaluate("fitsWidth()")

    before, session = scale(page), page.context.new_cdp_session(page)
    for kind, apart in ("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", 0):
        points = [{"x": 195 + side * apart, "y": 200, "id": side + 1} for side in (-1, 1) if apart]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(
        f"() => document.querySelector('#canvas svg').getScreenCTM().a > {1.95 * before}"
    )
    assert scale(page) == pytest.approx(2 * before, rel=0.02)


def test_the_keyboard_reaches_every_node_opens_modules_and_pans(visit):
    page = visit(draw(nn.Sequential(nn.Linear(2, 2), nn.Tanh())(leaf(np.ones(2), "x")).sum()))
    page.focus("#theme")
    titles = []
    for _ in range(page.locator(".node, .toggle").count()):
        press(page, "Tab")
        if page.locator(".node:focus").count():
            press(page, "Enter")
            titles.append(page.inner_text("#details h2"))
    assert titles == ["x", "0: Linear", "1: Tanh", "sum", "output"]
    press(page, "Enter")
    assert page.locator(".cluster").count() == 0
    start = page.locator(".node").first.bounding_box()
    press(page, "Shift+ArrowLeft", "Shift+ArrowDown")
    moved = page.locator(".node").first.bounding_box()
    assert moved["x"] > start["x"] + 50
    assert moved["y"] < start["y"] - 50


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_text_can_be_read_on_every_fill_in_both_themes(visit, theme):
    sizes = [0, 1e-20, 1e-4, 1, 1e4, 1e20, np.nan]
    page = visit(draw([leaf(np.ones(2)) * size for size in sizes]), theme=theme)
    paper, fills, inks = page.evaluate("readColours()")
    assert (sum(paper) < 150) == (theme == "dark")
    assert len(set(map(tuple, fills))) == len(sizes)
    assert min(contrast(ink, fill) for ink in inks for fill in [paper, *fills]) >= 4.5
    page.click("#theme")
    assert (sum(page.evaluate("readColours()")[0]) < 150) != (theme == "dark")


def test_two_pages_in_one_notebook_step_apart_and_load_nothing(visit):
    names = ('"><img src=x onerror=alert(1)>', "&amp;", "</iframe>")
    page = visit(
        f"<meta charset=utf-8>{apples(names)._repr_html_()}{GRAPHS['horner']()._repr_html_()}"
    )
    first, second = (page.frame_locator("iframe").nth(i) for i in range(2))
    first.locator("#next").click()
    assert first.locator("#step .equation").inner_text() == "100 × 2 = 200"
    assert set(names) <= set(first.locator(".leaf text").all_text_contents())
    assert second.locator("#status").inner_text() == "The whole graph"
