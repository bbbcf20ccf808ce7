// The scene as SVG. Sizes are measured once, with all repeats showing, so no step moves a node.

const FONT = "Arial, Helvetica, sans-serif";
const FONT_SIZES = { symbol: 19, title: 14, large: 14, heading: 13, count: 19 };
const SMALLEST_FONT = 12;
const DECADES = 8; // The colours reach from 1e-8 to 1e8, as in every other drawing.
const STRIP = { width: 110, height: 22 };

const byId = (id) => document.getElementById(id);
const canvas = byId("canvas");
const svg = canvas.querySelector("svg");
const ruler = document.createElement("canvas").getContext("2d");

// Names reach the page only as text nodes.
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value != null && value !== false) made.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}
// A browser would end a line after the minus sign of a number, or of its exponent.
function unbroken(text) {
  if (typeof text !== "string") return text;
  const kept = (part) => filled(document.createElement("span"), { class: "unbroken" }, [part]);
  return text.split(/(-?\d[\d.]*e-\d+|-\d[\d.]*)/).map((part, i) => (i % 2 ? kept(part) : part));
}

const element = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children.flat(Infinity).map(unbroken));
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS(svg.namespaceURI, tag), attributes, children);
const refill = (target, ...children) => (target.replaceChildren(), filled(target, {}, children));

function colourOf(gradient) {
  if (gradient == null) return "var(--paper)";
  if (!Number.isFinite(gradient)) return "var(--alarm-fill)";
  if (gradient === 0) return "var(--zero)";
  const place = clamp(Math.log10(Math.abs(gradient)) / DECADES, -1, 1);
  return `color-mix(in srgb, var(${place < 0 ? "--cold" : "--hot"}) ${Math.abs(100 * place).toFixed(1)}%, var(--level))`;
}

// Measuring

const fontSize = (style) =>
  greatest(
    style.split(" ").map((x) => FONT_SIZES[x] ?? 0),
    SMALLEST_FONT,
  );

function textWidth(text, style, isBold) {
  ruler.font = `${isBold || /start|heading|count/.test(style) ? "bold " : ""}${fontSize(style)}px ${FONT}`;
  return ruler.measureText(text).width;
}

const cellWidths = (rows, style) =>
  rows[0].map((_, i) => greatest(rows.map((row) => textWidth(row[i], style))) + 8);
const lineHeight = (line) =>
  line.rows ? line.rows.length * 14 + 5 : fontSize(line.style) + (line.gradients ? 5 : 3);
const heightOf = (lines) => sum(lines.map(lineHeight));

function widthOf(lines, isBold) {
  const figures = greatest(
    lines.map((line) => (line.figure ? textWidth(line.figure, "") + 12 : 0)),
  );
  const width = (line, i) =>
    line.rows
      ? sum(cellWidths(line.rows, line.style)) + 4
      : textWidth(line.text + (line.room ?? ""), line.style, isBold && !i) +
        (line.gradients ? figures : 0);
  return greatest(lines.map(width));
}

function measure(scene) {
  const saved = { ...state };
  Object.assign(state, { picks: new Map(), step: undefined, isPractice: false });
  for (const node of scene.nodes) {
    const lines = nodeLines(node, scene);
    const isBare = node.kind === "output";
    node.height = isBare ? heightOf(lines) : Math.max(36, heightOf(lines) + 10);
    node.width = Math.max(
      isBare ? 0 : 36,
      widthOf(lines, node.kind !== "op" && node.kind !== "leaf") +
        (isBare ? 6 : node.kind === "module" ? 22 : 16),
    );
  }
  for (const link of scene.links) {
    const { above, below } = linkLines(link, scene);
    link.size = {
      width: widthOf([...above, ...below]),
      above: heightOf(above) + 2,
      below: heightOf(below) + 2,
    };
  }
  for (const frame of scene.frames) {
    const isLoop = frame.kind === "loop";
    const title = textWidth(shortTitleOf(frame), isLoop ? "count" : "heading");
    frame.header = {
      width:
        title + (isLoop ? STRIP.width + textWidth("gradient by repeat", "role") + 4 * PADDING : 44),
      height: isLoop ? 36 : 25,
    };
  }
  Object.assign(state, saved);
}

// Drawing

function drawLines(lines, x, top, width) {
  return lines.map((line) => {
    const [y, height] = [top, lineHeight(line)];
    top += height;
    if (line.hidden || !(line.text || line.rows)) return undefined;
    if (line.rows) return drawRows(line, x, y);
    const text = (content, at, anchor, style = line.style) =>
      shape(
        "text",
        {
          x: at,
          y: y + height / 2,
          class: style,
          "font-size": fontSize(style),
          "text-anchor": anchor,
        },
        content,
      );
    if (!line.gradients) return text(line.text, x, "middle");
    const [right, own] = [x + width / 2 - 5, textWidth(line.figure, "") + 6];
    const style = `fill:${colourOf(line.gradients[0])}`;
    return [
      text(line.text, x - width / 2 + 8, "start"),
      line.figure &&
        shape("rect", { x: right - own, y, width: own, height: height - 1, rx: 3, style }),
      line.figure && text(line.figure, right - 3, "end", "gradient"),
    ];
  });
}

function drawRows({ rows, style }, x, y) {
  const widths = cellWidths(rows, style);
  const [left, right, height] = [x - sum(widths) / 2, x + sum(widths) / 2, rows.length * 14];
  const brackets = `M${left + 3} ${y + 2}h-3v${height}h3M${right - 3} ${y + 2}h3v${height}h-3`;
  const cell = (text, i, j) =>
    shape(
      "text",
      {
        x: left + sum(widths.slice(0, j + 1)) - 4,
        y: y + 9 + 14 * i,
        class: style,
        "font-size": SMALLEST_FONT,
        "text-anchor": "end",
      },
      text,
    );
  return shape(
    "g",
    { class: `numbers ${style}` },
    shape("path", { d: brackets }),
    rows.map((row, i) => row.map((text, j) => cell(text, i, j))),
  );
}

// Makes the elements that no step changes. They are in the order in which Tab visits them.
function drawScene(scene) {
  const toggle = (shown) => {
    const isOpen = Boolean(shown.kids);
    const attributes = {
      class: "toggle",
      transform: `translate(${shown.x + shown.width - 3} ${shown.y + 3})`,
      role: "button",
      tabindex: 0,
      "aria-label": `${isOpen ? "Close" : "Open"} ${shown.part.title}`,
      "data-module": shown.id,
    };
    return shape(
      "g",
      attributes,
      shape("circle", { r: 13, class: "reach" }),
      shape("circle", { r: 7.5 }),
      shape("path", { d: `M-4 0H4${isOpen ? "" : "M0 -4V4"}` }),
    );
  };
  const group = (shown, attributes, ...children) => {
    shown.content = shape("g", {});
    return (shown.element = shape("g", { id: shown.id, ...attributes }, children, shown.content));
  };
  const outline = ({ x, y, width, height }, rx) =>
    shape("rect", { class: "outline", x, y, width, height, rx });
  const drawLink = (link) => {
    const { x, y } = link.points.at(-1);
    const line = shape("path", { class: "line", d: pathThrough(link.points) });
    return group(
      link,
      { class: `edge${link.loop ? " carried" : ""}` },
      line,
      shape("path", {
        class: "arrow",
        d:
          link.head.kind === "fork" ? `M${x} ${y}a2.5 2.5 0 1 1 0 0.1z` : `M${x} ${y}l-7 -3.2v6.4z`,
      }),
    );
  };
  const drawNode = (node) => {
    const rx = { op: 18, module: 9 }[node.kind] ?? 2;
    const trouble = node.trouble.text ? (node.trouble.isStart ? " marked" : " troubled") : "";
    const attributes = {
      class: `node ${node.kind}${node.isCopy ? " copy" : ""}${trouble}`,
      tabindex: 0,
      role: "button",
    };
    return [group(node, attributes, outline(node, rx)), node.kind === "module" && toggle(node)];
  };
  refill(
    svg,
    scene.frames.map((frame) =>
      group(frame, { class: `cluster ${frame.kind}` }, outline(frame, 9)),
    ),
    scene.links.map(drawLink),
    scene.nodes.map(drawNode),
    scene.frames.filter((frame) => frame.kind === "module").map(toggle),
  );
}

// Writes what is known at the present step, of the picked repeats.
function paint(scene) {
  const { step } = state;
  const ops = new Set(step?.ops);
  for (const node of scene.nodes) {
    const [lines, list] = [nodeLines(node, scene), currentValues(node)];
    const ends = [list[0], list.at(-1)].map((x) => colourOf(x && hasGradient(x) ? x.grad : null));
    const stops = ends.map((colour, offset) =>
      shape("stop", { offset, style: `stop-color:${colour}` }),
    );
    const isShaded = ends[0] !== ends[1];
    node.element.firstChild.style.fill = isShaded ? `url(#shade-${node.id})` : ends[0];
    const top = node.y + (node.height - heightOf(lines)) / 2;
    const shade = isShaded && shape("linearGradient", { id: `shade-${node.id}` }, stops);
    refill(node.content, shade, drawLines(lines, node.x + node.width / 2, top, node.width));
    node.element.classList.toggle("waiting", !list.length || !list.every(hasValue));
    node.element.classList.toggle("current", node === step?.node);
    node.element.classList.toggle("selected", node.part === state.selected);
  }
  for (const link of scene.links) {
    const { above, below, flows } = linkLines(link, scene);
    const { x, y } = link.labelAt;
    refill(link.content, drawLines(above, x, y - heightOf(above) - 1), drawLines(below, x, y + 2));
    const isCurrent = ([value, terms]) =>
      step.isBackward ? terms.some(({ user }) => ops.has(user)) : ops.has(value.origin);
    // What leaves a loop from another repeat than the picked one is faded too.
    const left = link.tail.loops.filter((x) => state.picks.has(x) && !link.head.loops.includes(x));
    const isHere = ([value]) =>
      hasValue(value) &&
      (!value.op ||
        link.tail.kind === "fork" ||
        left.every((x) => repeatAt(x, value.order) === state.picks.get(x)));
    link.element.classList.toggle("waiting", !flows.some(isHere));
    link.element.classList.toggle("current", Boolean(step) && flows.some(isCurrent));
  }
  for (const frame of scene.frames) {
    refill(frame.content, frameHeader(frame));
    frame.element.classList.toggle("selected", frame.part === state.selected);
  }
  canvas.classList.toggle("backward", Boolean(step?.isBackward));
}

function frameHeader(frame) {
  const { x, y, part } = frame;
  const text = (content, style, left, top) =>
    shape("text", { x: x + left, y: y + top, class: style, "font-size": fontSize(style) }, content);
  if (frame.kind === "module") return text(shortTitleOf(frame), "heading", PADDING, 13);
  const left = PADDING + textWidth(part.title, "count") + 10;
  const gradients = seriesOf(part, part.telling);
  const caption = state.picks.has(part) ? `repeat ${repeatOf(part)}` : "gradient by repeat";
  const hasStrip = gradients.some((gradient) => gradient != null);
  return [
    text(part.title, "count", PADDING, 18),
    hasStrip &&
      shape(
        "g",
        { transform: `translate(${x + left} ${y + 6})` },
        curve(gradients, STRIP, part).shapes,
      ),
    (hasStrip || state.picks.has(part)) &&
      text(caption, "role", left + (hasStrip ? STRIP.width + 8 : 0), 18),
  ];
}

function drawLegend(scene) {
  const gradients = values.map((value) => value.grad);
  const swatch = (text, gradient) =>
    element("span", { class: "swatch", style: `background:${colourOf(gradient)}` }, text);
  const key = (...children) => element("span", {}, children);
  const red = (text) => element("span", { class: "gradient" }, text);
  const kinds = DATA.kinds.filter((kind) => !kind.isConstant && !kind.isTuple);
  refill(
    byId("legend"),
    kinds.some((kind) => kind.isScalar) && key("value ", red("← gradient")),
    kinds.some((kind) => !kind.isScalar) && key("(shape) ", red("‖∇‖ gradient norm")),
    key(
      "vanishing ",
      [-8, -4, 0, 4, 8].map((power) => swatch(power ? `1e${power}` : "1", 10 ** power)),
      " exploding",
    ),
    gradients.includes(0) && swatch("exactly 0", 0),
    gradients.some((x) => x != null && !Number.isFinite(x)) && swatch("NaN or inf", NaN),
    scene.nodes.some((node) => node.isCopy) && key("dashed: an input drawn again"),
  );
}
