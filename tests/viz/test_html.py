"""The saved page, used in a headless browser."""

import shutil

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.viz import draw
from tests.viz.test_several_outputs import cube, powers

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a drawing's page. Any error, dialog or further request fails the test."""
    page = browser.new_page(offline=True)
    path = tmp_path / "my <graph>.html"
    events = []
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: events.append(request.url))

    def visit(drawing):
        page.goto(drawing.save(path).as_uri())
        return page

    yield visit
    page.close()
    assert events == [path.as_uri()]


def apples(names=("price", "count", "tax")):
    price, count, tax = (
        ag.Tensor(value, requires_grad=True, name=name)
        for value, name in zip((100, 2, 1.1), names, strict=True)
    )
    return draw(price * count * tax)


def numbers_on_edges(page):
    return set(page.locator(".edge text:visible").all_text_contents())


def chain_rule(page):
    rows = page.locator("#step tr").all()[1:]
    return [" ".join(row.locator("td").all_text_contents()) for row in rows]


def test_keys_and_buttons_step_forward_and_then_backward(visit):
    page = visit(apples())
    everything = numbers_on_edges(page)
    page.keyboard.press("ArrowRight")
    assert "100 × 2 = 200" in page.inner_text("#step")
    assert numbers_on_edges(page) == {"100", "2", "1.1", "200"}
    page.click("#next")
    assert page.inner_text("#status") == "Forward pass, step 2 of 2"

    page.keyboard.press("ArrowRight")
    assert chain_rule(page) == ["result of multiply 1 × 1.1 = 1.1", "tax 1 × 200 = 200"]
    assert {text for text in numbers_on_edges(page) if "←" in text} == {"← 1", "← 1.1", "← 200"}
    page.click("#next")
    assert chain_rule(page) == ["price 1.1 × 2 = 2.2", "count 1.1 × 100 = 110"]
    assert numbers_on_edges(page) == everything
    assert page.is_disabled("#next")

    page.keyboard.press("ArrowLeft")
    page.click("#previous")
    assert page.inner_text("#status") == "Forward pass, step 2 of 2"
    page.keyboard.press("Escape")
    assert numbers_on_edges(page) == everything


def test_local_derivatives_show_after_backward_and_under_a_zero_gradient(visit):
    x = ag.Tensor(3.0, requires_grad=True, name="x")
    y = x**2 * 0 + x
    y.backward()
    page = visit(draw(y))
    for _ in range(6):
        page.keyboard.press("ArrowRight")
    assert chain_rule(page) == ["x 0 × 6 = 0"]
    page.keyboard.press("ArrowRight")
    assert "0 + 1 = 1" in page.inner_text("#step")


def test_a_click_shows_details(visit):
    page = visit(apples())
    page.click(".node:has-text('count')")
    details = dict(line.split("\t") for line in page.inner_text("#details table").splitlines())
    assert (details["value"], details["gradient"], details["dtype"]) == ("2", "110", "float64")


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
    panned = page.get_attribute("#canvas svg", "viewBox")
    page.mouse.wheel(0, -300)
    playwright.expect(page.locator("#canvas svg")).not_to_have_attribute("viewBox", panned)
    assert node.bounding_box()["width"] > 1.5 * start["width"]
    page.click("#fit")
    assert node.bounding_box() == pytest.approx(start, abs=1)


def test_modules_open_and_close(visit):
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    page = visit(draw(model(np.ones((2, 3))).sum(), depth=0))

    def toggle(selector):
        page.click(f".toggle[data-module={page.get_attribute(selector, 'id')}]")
        return sorted(page.locator(".cluster text").all_text_contents())

    assert toggle(".node:has-text('Sequential')") == ["Sequential"]
    assert toggle(".node:has-text('0: Linear')") == ["0: Linear", "Sequential"]
    assert toggle(".node:has-text('1: Tanh')") == ["0: Linear", "1: Tanh", "Sequential"]
    assert toggle(".cluster:has-text('0: Linear')") == ["1: Tanh", "Sequential"]
    assert toggle(".cluster:has-text('Sequential')") == []


def test_names_stay_text(visit):
    names = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(2)>", '"値段" {$a}\\']
    page = visit(apples(names))
    assert page.title() == "my <graph>"
    for name in names:
        page.locator(".node", has=page.get_by_text(name, exact=True)).click()
        assert page.inner_text("#details h2") == name
        page.keyboard.press("ArrowRight")
    assert names[2] in page.inner_text("#step")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2


def test_an_op_of_nn_is_labelled_and_explained(visit):
    x = ag.Tensor([1.0, 4.0], requires_grad=True)
    page = visit(draw(nn.functional.huber_loss(x, [0, 0], "none", 2)))
    assert page.locator(".node:has-text('huber, δ = 2')").count() == 1
    page.keyboard.press("ArrowRight")
    assert "d² / 2" in page.inner_text("#step")
    assert "clipped" not in page.inner_text("#step")
    page.keyboard.press("ArrowRight")
    assert "clipped to ±δ" in page.inner_text("#step")


def test_a_primitive_does_not_borrow_the_explanation_of_its_namesake(visit):
    relu = ag.primitive(np.abs, lambda g, out, x: g * np.sign(x), name="relu")
    page = visit(draw(relu(ag.Tensor(-1.0, requires_grad=True))))
    page.keyboard.press("ArrowRight")
    assert "relu(-1) = 1" in page.inner_text("#step")
    assert "max" not in page.inner_text("#step")


def test_an_op_with_several_outputs_is_one_step_of_each_pass(visit):
    _, b = powers(ag.Tensor(2.0, requires_grad=True, name="x"))
    page = visit(draw(b * b))
    page.keyboard.press("ArrowRight")
    assert "powers(2) = (unused, 8)" in page.inner_text("#step")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert chain_rule(page) == ["output 1 of powers 1 × 8 = 8"] * 2
    page.keyboard.press("ArrowRight")
    assert "output 1's 2 uses add up: 8 + 8 = 16" in page.inner_text("#step")
    assert chain_rule(page) == ["x (unused, 16) × Jacobian of powers = 192"]


@pytest.mark.parametrize("backward_first", [False, True])
def test_a_scalar_op_with_a_residual_has_a_local_derivative(visit, backward_first):
    y = cube(ag.Tensor(2.0, requires_grad=True, name="x")) * 5
    if backward_first:
        y.backward()
    page = visit(draw(y))
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    assert chain_rule(page) == ["x 5 × 12 = 60"]
