// What the tests read from a page. `conftest.py` puts these functions into every page.

const textsIn = (root, selector, read = (x) => x.textContent) =>
  [...root.querySelectorAll(selector)].map(read);
const readFigure = (x) => (x.matches(".array") ? textsIn(x, "td") : x.textContent);
const readLine = (p) => ({
  text: p.textContent,
  figures: textsIn(p, ".number, .array", readFigure),
});

// The text of every step.
window.readAllSteps = () => {
  const [all, line] = [textsIn, readLine];
  const [next, step, steps] = [
    document.getElementById("next"),
    document.getElementById("step"),
    [],
  ];
  while (!next.disabled) {
    next.click();
    steps.push({
      ...Object.fromEntries(
        ["equation", "upstream", "amount"].map((x) => [x, all(step, `.${x}`, line)]),
      ),
      totals: all(step, ".total", (x) => ({
        heading: x.firstChild.textContent,
        ops: all(x, "small"),
        ...line(x.querySelector("p")),
      })),
      values: all(document, ".edge.current > g > text.value"),
      gradients: all(document, ".edge.current > g > text.gradient"),
    });
  }
  return steps;
};

// The least size of text in pixels, and how many things overlap or are out of sight.
window.measurePicture = () => {
  const boxes = (selector) =>
    [...document.querySelectorAll(selector)].map((x) => x.getBoundingClientRect());
  const canvas = boxes("#canvas")[0];
  const meet = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  const things = [...boxes(".node > .outline"), ...boxes(".edge text"), ...boxes(".cluster text")];
  const size = (text) => text.getAttribute("font-size") * text.getScreenCTM().a;
  return {
    smallest: Math.min(...[...document.querySelectorAll("#canvas text")].map(size)),
    overlaps: things.filter((a, i) => things.slice(0, i).some((b) => meet(a, b))).length,
    outside: things.filter(
      (x) =>
        x.left < canvas.left ||
        x.right > canvas.right ||
        x.top < canvas.top ||
        x.bottom > canvas.bottom,
    ).length,
  };
};

// The background, the fills of the leaves and the colours of text in nodes.
window.readColours = () => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const rgb = (colour) => (
    (pen.fillStyle = colour),
    pen.fillRect(0, 0, 1, 1),
    [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3)
  );
  const all = (selector) =>
    [...document.querySelectorAll(selector)].map((x) => rgb(getComputedStyle(x).fill));
  return [
    rgb(getComputedStyle(document.body).backgroundColor),
    all(".leaf > .outline"),
    all(".node text"),
  ];
};

// For each line that ends at the +, whether another starts where it does.
window.forksIntoSum = () => {
  const add = [...document.querySelectorAll(".op")].find((x) => x.textContent === "+").getBBox();
  const lines = [...document.querySelectorAll(".line")];
  const end = (line) => line.getPointAtLength(line.getTotalLength());
  const into = lines.filter(
    (x) => Math.hypot(end(x).x - add.x, end(x).y - add.y - add.height / 2) < 12,
  );
  const isForked = (line) =>
    lines.some(
      (x) =>
        x !== line && x.getAttribute("d").split("L")[0] === line.getAttribute("d").split("L")[0],
    );
  return into.map(isForked).sort();
};

// Whether nothing scrolls sideways, and no number is broken across lines.
window.fitsWidth = () =>
  [document.documentElement, document.querySelector("aside")].every((x) => x.scrollWidth <= 390) &&
  [...document.querySelectorAll(".number, .unbroken")].every(
    (x) => new Set([...x.getClientRects()].map((box) => box.top)).size === 1,
  );

// What each edge and node says while all repeats show, and then each value's details in its repeat.
// Values go by their place in the order of creation, which constants lack.
window.readOverviewAndDetails = () => {
  document.getElementById("overview").click();
  const all = textsIn;
  const said = ({ element }) => ({
    values: all(element, ":scope > g > text.value"),
    gradients: all(element, ":scope > g > text.gradient"),
    elements: all(element, ".numbers.value text"),
    gradElements: all(element, ".numbers.gradient text"),
  });
  const links = scene.links.map((link) => ({
    uses: link.uses.map(({ user, position }) => [user.order, position]),
    ...said(link),
  }));
  const nodes = scene.nodes
    .filter((node) => node.kind !== "output" && !node.values[0].isConstant)
    .map((node) => ({ orders: node.values.map((x) => x.order), ...said(node) }));
  const panel = document.getElementById("details");
  const details = values
    .filter((value) => !value.isConstant)
    .map((value) => {
      jumpTo(value);
      const rows = [...panel.querySelectorAll("table.list tr")].map((row) => all(row, "td"));
      const total = panel.querySelector(".total p");
      return {
        order: value.order,
        ...Object.fromEntries(rows),
        elements: all(panel, ":scope > .array td"),
        gradElements: all(panel, ":scope > div[data-gradient] td"),
        captions: all(panel, "figcaption").filter((text) => text.startsWith("All")),
        total: total && readLine(total),
      };
    });
  return { links, nodes, details };
};
