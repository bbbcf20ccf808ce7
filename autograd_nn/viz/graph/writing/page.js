"use strict";

const byId = (id) => document.getElementById(id);
const { views, gradientColour } = JSON.parse(byId("data").textContent);
const canvas = byId("canvas");

let view; // the picture that shows, with its nodes, edges and modules
let svg;
let whole; // the view box that fits the picture
let steps; // the forward pass, then the backward pass
let position = -1; // in `steps`, or -1 to show everything

// Names reach the page only as text nodes.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));

// Pictures and modules

function show(chosen) {
  view = chosen;
  canvas.innerHTML = view.svg;
  svg = canvas.querySelector("svg");
  for (const title of svg.querySelectorAll("title")) title.remove();
  // In a node, a polygon after the outline is a cell that is coloured by a gradient.
  const gradients = `text[fill="${gradientColour}"], .node > polygon:not(:first-child)`;
  for (const part of svg.querySelectorAll(gradients)) part.classList.add("gradient");
  const { x, y, width, height } = svg.viewBox.baseVal;
  whole = { x, y, width, height };
  view.modules.filter(viewToggling).forEach(addToggle);

  const computes = (node) => node.kind !== "leaf" && node.kind !== "output";
  const hasBackward = (node) => node.backward.length || node.sum;
  steps = [
    ...view.nodes.filter(computes).map((node) => ({ node, pass: "Forward" })),
    ...view.nodes.filter(hasBackward).reverse().map((node) => ({ node, pass: "Backward" })),
  ];
  showDetails(undefined);
  goTo(-1);
}

// The picture in which `module` is toggled and as few others as possible are.
function viewToggling(module) {
  const now = new Map(view.modules.map(({ number, open }) => [number, open]));
  const changes = (other) => other.modules.filter((m) => now.get(m.number) === !m.open).length;
  return views
    .filter((other) => other.modules.some((m) => m.number === module.number && m.open !== module.open))
    .sort((a, b) => changes(a) - changes(b))[0];
}

function addToggle(module) {
  const box = byId(module.id).getBBox();
  const toggle = document.createElementNS(svg.namespaceURI, "g");
  toggle.innerHTML = `<circle r="7"/><path d="M-4 0H4${module.open ? "" : "M0 -4V4"}"/>`;
  const attributes = {
    class: "toggle",
    transform: `translate(${box.x + box.width - 2} ${box.y + 2})`,
    role: "button",
    tabindex: 0,
    "aria-label": module.open ? "Close module" : "Open module",
    "data-module": module.id,
  };
  for (const [name, value] of Object.entries(attributes)) toggle.setAttribute(name, value);
  svg.querySelector(".graph").append(toggle);
}

function toggleModule(id) {
  const module = view.modules.find((candidate) => candidate.id === id);
  const other = module && viewToggling(module);
  if (other) show(other);
}

function showDetails(node) {
  for (const { id } of view.nodes) byId(id).classList.toggle("selected", id === node?.id);
  if (!node) return byId("details").replaceChildren("Click a node for its details.");
  const table = element("table", ...node.details.map((cells) => row("td", cells)));
  byId("details").replaceChildren(element("h2", node.title), element("p", node.meaning), table);
}

// Stepping

function goTo(wanted) {
  position = Math.max(-1, Math.min(wanted, steps.length - 1));
  const step = steps[position];
  byId("previous").disabled = !step;
  byId("next").disabled = position === steps.length - 1;
  reveal(step);
  explain(step);
  if (step) keepInSight(byId(step.node.id));
}

function reveal(step) {
  const done = (pass) =>
    new Set(steps.slice(0, position + 1).filter((s) => s.pass === pass).map((s) => s.node.id));
  const backward = step?.pass === "Backward";
  const hasValue = done("Forward");
  const passedBack = done("Backward");
  for (const { id, kind } of view.nodes) {
    if (kind === "leaf") hasValue.add(id);
    if (kind === "output" && backward) passedBack.add(id);
  }
  const mark = (id, value, gradient, current) => {
    const classes = byId(id)?.classList;
    classes?.toggle("no-value", Boolean(step) && !value);
    classes?.toggle("no-gradient", Boolean(step) && !gradient);
    classes?.toggle("current", current);
  };
  for (const { id, tail, head } of view.edges) {
    const current = (backward ? head : tail) === step?.node.id;
    // An edge that leads to the next row has several parts.
    for (const part of ["", "out", "in", "rest"]) {
      mark(id + part, hasValue.has(tail), passedBack.has(head), current);
    }
  }
  for (const { id, kind, sum } of view.nodes) {
    const heads = view.edges.filter((edge) => edge.tail === id).map((edge) => edge.head);
    const fed = view.edges.some((edge) => edge.head === id && hasValue.has(edge.tail));
    const arrived = kind === "leaf" && !sum && heads.every((head) => passedBack.has(head));
    const value = kind === "output" ? fed : hasValue.has(id);
    mark(id, value, passedBack.has(id) || arrived, id === step?.node.id);
  }
  canvas.classList.toggle("backward", backward);
}

function explain(step) {
  if (!step) {
    byId("status").textContent = "The whole graph";
    return byId("step").replaceChildren(
      element("p", "Press Next or → to step through the forward pass and then the backward pass."),
      element("p", "Drag to pan and scroll to zoom. ⊕ opens a module, and ⊖ closes it."),
    );
  }
  const { node, pass } = step;
  const same = steps.filter((other) => other.pass === pass);
  byId("status").textContent = `${pass} pass, step ${same.indexOf(step) + 1} of ${same.length}`;
  const parts = pass === "Forward" ? node.forward.map(formula) : chainRule(node);
  if (node.meaning) parts.push(element("p", node.meaning));
  if (node.rule && pass !== "Forward") {
    parts.push(element("p", `Call the upstream gradient g. ${node.rule}`));
  }
  byId("step").replaceChildren(element("h2", `${pass}: ${node.title}`), ...parts);
}

function formula(text) {
  return Object.assign(element("p", text), { className: "formula" });
}

function chainRule(node) {
  const heading = ["to", "upstream gradient", "×", "local derivative", "=", "gradient"];
  const rows = node.backward.map(([input, upstream, local, product]) =>
    row("td", [input, upstream, "×", local, "=", product]),
  );
  return [
    ...(node.sum ? [formula(node.sum)] : []),
    ...(rows.length ? [element("table", row("th", heading), ...rows)] : []),
  ];
}

// Pan and zoom

function toPicture(x, y) {
  return new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
}

function pan(dx, dy) {
  const scale = svg.getScreenCTM().a;
  svg.viewBox.baseVal.x -= dx / scale;
  svg.viewBox.baseVal.y -= dy / scale;
}

function centreOf(shown) {
  const { left, top, width, height } = shown.getBoundingClientRect();
  return [left + width / 2, top + height / 2];
}

function zoom(factor, [x, y] = centreOf(canvas)) {
  const box = svg.viewBox.baseVal;
  const width = box.width / factor;
  if (width < 40 || width > 8 * whole.width) return;
  const fixed = toPicture(x, y);
  box.x = fixed.x - (fixed.x - box.x) / factor;
  box.y = fixed.y - (fixed.y - box.y) / factor;
  box.width = width;
  box.height /= factor;
}

const fit = () => Object.assign(svg.viewBox.baseVal, whole);

function keepInSight(shown) {
  const [x, y] = centreOf(shown);
  const { left, right, top, bottom } = canvas.getBoundingClientRect();
  if (x < left || x > right || y < top || y > bottom) {
    pan((left + right) / 2 - x, (top + bottom) / 2 - y);
  }
}

// Input

let pointer; // where the pressed pointer last was, and how far it has moved

canvas.addEventListener("pointerdown", (event) => {
  pointer = { x: event.clientX, y: event.clientY, moved: 0 };
});
window.addEventListener("pointermove", (event) => {
  if (!pointer) return;
  if (!event.buttons) return (pointer = undefined);
  const [dx, dy] = [event.clientX - pointer.x, event.clientY - pointer.y];
  pointer = { x: event.clientX, y: event.clientY, moved: pointer.moved + Math.hypot(dx, dy) };
  pan(dx, dy);
});
canvas.addEventListener("click", ({ target }) => {
  if (pointer?.moved > 4) return;
  const toggle = target.closest(".toggle");
  if (toggle) return toggleModule(toggle.dataset.module);
  showDetails(view.nodes.find((node) => node.id === target.closest(".node")?.id));
});
canvas.addEventListener("dblclick", ({ target }) => {
  toggleModule(target.closest(".node, .cluster")?.id);
});
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  zoom(Math.exp(-pixels / 500), [event.clientX, event.clientY]);
});

const commands = [
  ["next", ["ArrowRight"], () => goTo(position + 1)],
  ["previous", ["ArrowLeft"], () => goTo(position - 1)],
  ["overview", ["Escape"], () => goTo(-1)],
  ["zoom-in", ["+", "="], () => zoom(1.25)],
  ["zoom-out", ["-"], () => zoom(0.8)],
  ["fit", ["0"], fit],
];
for (const [id, , run] of commands) byId(id).addEventListener("click", run);
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Enter") return toggleModule(event.target.dataset.module);
  commands.find(([, keys]) => keys.includes(event.key))?.[2]();
});

show(views[0]);
