"""How long a drawing takes to make, and its page to answer: `python -m benchmarks.drawing`.

The second table needs Playwright, and `chromium` on the PATH.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import nn, viz
from autograd_nn.nn import functional as F

RUNS = 3
WORDS, LENGTH, HEADS = 50, 16, 4
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: ag.Tensor) -> ag.Tensor:
        q, k, v = (
            layer(x).reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = np.where(np.tri(x.shape[1], dtype=bool), q @ k.mT / q.shape[-1] ** 0.5, -np.inf)
        return self.merge((F.softmax(scores, -1) @ v).swapaxes(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        self.norm1, self.attention = nn.LayerNorm(width), Attention(width)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: ag.Tensor) -> ag.Tensor:
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self, blocks: int, width: int) -> None:
        self.words, self.positions = nn.Embedding(WORDS, width), nn.Embedding(LENGTH, width)
        self.blocks = nn.ModuleList([Block(width) for _ in range(blocks)])
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, WORDS)

    def forward(self, words: np.ndarray) -> ag.Tensor:
        x = self.words(words) + self.positions(np.arange(LENGTH))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


def transformer_loss(model: Transformer) -> ag.Tensor:
    words = np.random.default_rng(0).integers(0, WORDS, (2, LENGTH + 1))
    return F.cross_entropy(model(words[:, :-1]).reshape(-1, WORDS), words[:, 1:].ravel())


def recurrent_loop() -> ag.Tensor:
    rng = np.random.default_rng(0)
    w, u, b = (
        ag.Tensor(0.2 * rng.normal(size=shape), requires_grad=True)
        for shape in [(8, 16), (16, 16), (16,)]
    )
    h = np.zeros((4, 16))
    for x in rng.normal(size=(200, 4, 8)):
        h = np.tanh(x @ w + h @ u + b)
    return h.sum()


def chain() -> ag.Tensor:
    h = ag.Tensor(0.5, requires_grad=True)
    for _ in range(50_000):
        h = h * 1.0001 + 0.001
    return h


def irregular_chain() -> ag.Tensor:
    h = ag.Tensor(0.5, requires_grad=True)
    for choice in np.random.default_rng(0).integers(0, 3, 100_000):
        h = (np.sin, np.cos, np.tanh)[choice](h)
    return h


# Each graph, and a text that its picture must have.
CASES = {
    "200-step recurrent loop": (recurrent_loop, "x200"),
    "100,000-op chain": (chain, "x50000"),
    "100,000 ops in random order": (irregular_chain, "summarised"),
    "12-block transformer": (lambda: transformer_loss(Transformer(12, 128)), "x12"),
}
# Each thing that a reader does: an element, and the event that it gets.
ACTIONS = {
    "step": ("#next", "click"),
    "open or close a module": (".toggle[aria-label$=Attention]", "click"),
    "pick a repeat": ("#repeats [type=range]", "input"),
    "search": ("#search", "input"),
}
# The time until the browser has laid the result out.
TIMED = """(target, type) => {
  const start = performance.now();
  if (type === "input") target.value = target.id ? "key" : (target.value % 12) + 1;
  target.dispatchEvent(new Event(type, { bubbles: true }));
  document.body.offsetHeight;
  return performance.now() - start;
}"""


def time_drawings(folder: Path) -> None:
    print(f"| graph | nodes drawn | to SVG, seconds, median of {RUNS} | to HTML | HTML, MB |")
    print("| --- | --- | --- | --- | --- |")
    for name, (build, expected) in CASES.items():
        y = build()
        medians = []
        for path in folder / "graph.svg", folder / f"{name}.html":
            seconds = []
            for _ in range(RUNS):
                start = time.perf_counter()
                viz.draw(y).save(path)
                seconds.append(time.perf_counter() - start)
            if expected not in path.read_text("utf-8"):
                raise SystemExit(f"{path.name} of the {name} lacks {expected!r}.")
            medians.append(f"{statistics.median(seconds):.2f}")
        nodes = (folder / "graph.svg").read_text("utf-8").count('class="node"')
        print(f"| {name} | {nodes} | {' | '.join(medians)} | {path.stat().st_size / 1e6:.2f} |")


def time_page(path: Path) -> None:
    from playwright.sync_api import sync_playwright

    print(f"\n| on the page of the {path.stem} | ms, median of 10 | slowest |")
    print("| --- | --- | --- |")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        times: dict[str, list[float]] = {"open": []}
        for _ in range(10):
            page.goto(path.as_uri())
            page.wait_for_selector(".node")
            times["open"].append(
                page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
            )
        for name, (selector, event) in ACTIONS.items():
            times[name] = [page.locator(selector).evaluate(TIMED, event) for _ in range(10)]
    for name, own in times.items():
        print(f"| {name} | {statistics.median(own):.0f} | {max(own):.0f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_drawings(Path(folder))
        time_page(Path(folder, "12-block transformer.html"))


if __name__ == "__main__":
    main()
