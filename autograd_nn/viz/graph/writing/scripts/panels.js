// The panels beside the picture: marks, repeats, details and search results.

const MOST_RESULTS = 30;
const MOST_MARKS = 200;

const listRow = (name, ...content) =>
  element("tr", {}, element("td", {}, name), element("td", {}, content));
const boxName = (box) => (box.kind === "loop" ? `loop ${box.title}` : box.title);

// Where a value is, down to the repeat.
function placeText(value, item) {
  const order = value.op ? value.order : (value.terms.at(-1)?.user.order ?? userOf(value)?.order);
  const module = item.boxes.findLast((box) => box.kind === "module");
  const repeats = item.loops.map((loop) => {
    const run = loop.runs.findLast((starts) => starts[0] <= order) ?? loop.runs[0];
    return `repeat ${countBefore(run, order + 1)}`;
  });
  return [module && (module.calls[repeatAt(module, order)].path || module.name), ...repeats]
    .filter(Boolean)
    .join(", ");
}

const userOf = (leaf) => values.find((value) => value.inputs.includes(leaf));

function marksPanel(onJump) {
  const entry = (value) => {
    const place = value.op && placeText(value, value.item);
    const button = element(
      "button",
      { class: "link", click: () => onJump(value) },
      `${value.op ?? nameOf(value)}: ${value.alarm}`,
    );
    return element(
      "li",
      {},
      button,
      place && ` in ${place}`,
      value.findings?.map((line) => paragraph("finding", line)),
    );
  };
  if (!marks.length) return undefined;
  const more =
    marks.length > MOST_MARKS &&
    paragraph("note", `And ${marks.length - MOST_MARKS} more, which the key M goes on to.`);
  const list = element("ol", {}, marks.slice(0, MOST_MARKS).map(entry));
  return element(
    "details",
    { open: "" },
    element("summary", {}, countText(marks.length, "mark")),
    list,
    more,
  );
}

// The controls outlive a pick, so that a slider can be dragged.
function repeatPanel(frame, onPick) {
  const loop = frame.part;
  const input = ({ target }) =>
    target.value && target.checkValidity() && onPick(loop, Number(target.value));
  const field = (type) =>
    element("input", { type, min: 1, "aria-label": `Repeat of loop ${loop.title}`, input });
  const [number, slider, plot, count] = [
    field("number"),
    field("range"),
    element("div", {}),
    element("span", {}),
  ];
  const all = element("button", { click: () => onPick(loop, undefined) }, "All");
  const modules = frame.kids.filter((kid) => kid.kind === "module").map((kid) => kid.part.title);
  const heading = element(
    "h2",
    {},
    `Loop ${loop.title}`,
    modules.length === 1 && ` of ${modules[0]}`,
  );
  frame.panel = element(
    "div",
    { class: "repeats" },
    heading,
    paragraph("buttons", "Repeat ", number, count, slider, all),
    plot,
  );
  frame.update = (scene) => {
    const repeat = state.picks.has(loop) ? repeatOf(loop) : undefined;
    number.max = slider.max = runOf(loop).count;
    count.textContent = `of ${number.max}`;
    if (Number(number.value) !== repeat) number.value = repeat ?? "";
    slider.value = repeat ?? 1;
    all.disabled = !repeat;
    const chosen = scene.shown.get(state.selected);
    const isOwn = chosen?.loops?.at(-1) === loop && chosen.ends.length === loop.starts.length;
    refill(
      plot,
      repeatPlot(loop, isOwn ? chosen.ends : loop.telling, (at) => onPick(loop, at)),
    );
  };
  return frame.panel;
}

function detailsPanel(shown) {
  const { part, kind } = shown;
  const extra =
    kind === "module" && span(picked(part.calls, part.loops).concat(), (call) => call?.extra);
  if (shown.kids)
    return (
      kind === "module" && [element("h2", {}, titleOf(shown)), extra && paragraph("note", extra)]
    );
  const list = currentValues(shown);
  if (!list.length)
    return [element("h2", {}, part.title), paragraph("note", "It did not run in this repeat.")];

  const [first] = list;
  const [isMade, isBack] = [list.every(hasValue), list.every(hasGradient)];
  const each = (describe) => span(list, (value) => eachOutput(value, describe));
  const inFull = (value, number) => numberText(number, Math.min(12, value.precision));
  const gradient = (x) =>
    x.grad == null ? UNKNOWN : x.isScalar ? inFull(x, x.grad) : `‖∇‖ ${numberText(x.grad)}`;
  const isOp = kind === "op";
  const rows = [
    ["name", list.some((value) => value.name) && span(list, (value) => value.name ?? "none")],
    ["in", part.boxes.map(boxName).join(" › ")],
    [
      "repeat",
      list.length === 1 &&
        part.loops
          .filter((x) => state.picks.has(x))
          .map(repeatOf)
          .join(", "),
    ],
    ["settings", extra || (isOp && span(list, (value) => value.settings ?? ""))],
    ["shape", each((x) => shapeText(x.shape))],
    ["dtype", eachOutput(first, (x) => x.dtype ?? "")],
    ["value", first.number != null && isMade && each((x) => inFull(x, x.number))],
    ["gradient", !first.isConstant && (isBack ? each(gradient) : "yet to come back")],
    ["trouble", shown.trouble.text],
  ];
  const arrays = (value) =>
    !value.isScalar && [
      isMade && [
        element("h3", {}, `Values${value.outputName ? ` of ${value.outputName}` : ""}`),
        value.elements
          ? elementsView(value, value.elements)
          : paragraph("note", "The graph did not keep this array."),
      ],
      isBack &&
        value.gradElements && [
          element("h3", {}, "Gradient"),
          element("div", { "data-gradient": "" }, elementsView(value, value.gradElements)),
        ],
    ];
  const parameter = (leaves) => {
    const name = span(
      leaves,
      (leaf) => shortName(leaf, kind === "module" ? [part] : []) ?? "input",
    );
    return listRow(
      name,
      figure(span(leaves, valueText)),
      " ",
      figure(ownGradientText(leaves), "gradient"),
    );
  };
  const parameters = currentParameters(shown);
  return [
    element("h2", {}, isOp ? first.op : titleOf(shown)),
    isOp && first.meaning && paragraph("note", first.meaning),
    element(
      "table",
      { class: "list" },
      rows
        .filter(([, text]) => text)
        .map(([name, text]) =>
          listRow(
            name,
            text
              .split(/(?<= […›]) /)
              .map((x, i) => [
                i > 0 && " ",
                name === "value" || name === "gradient" ? figure(x) : x,
              ]),
          ),
        ),
    ),
    kind !== "output" &&
      list.length === 1 &&
      first.findings?.map((line) => paragraph("finding", line)),
    list.length === 1
      ? first.results.map((value) => [arrays(value), !state.isAsking && runningTotal(value)])
      : part.loops.length > 0 && paragraph("note", "Pick a repeat to see its numbers."),
    parameters.length > 0 && [
      element("h3", {}, countText(parameters.length, kind === "module" ? "parameter" : "input")),
      element("table", { class: "list" }, parameters.slice(0, MOST_TARGETS).map(parameter)),
      parameters.length > MOST_TARGETS &&
        paragraph("note", `And ${parameters.length - MOST_TARGETS} more.`),
    ],
  ];
}

// Modules, named values and ops, in closed modules and in any repeat too.
function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const entries = [
    ...boxes.flatMap((box) =>
      box.calls.map(({ order, path }) => ({
        text: path ? `${path}: ${box.name}` : box.name,
        box,
        order,
      })),
    ),
    ...values
      .filter((value) => value.name && value.origin.item)
      .map((value) => ({ text: value.name, value })),
    ...items
      .filter((item) => item.kind === "op")
      .map(({ values: [value], title }) => ({
        text: title.includes(value.op) ? title : `${title} ${value.op}`,
        value,
        isOp: true,
      })),
  ];
  const found = entries.filter(
    ({ text }) => words.length && words.every((word) => text.toLowerCase().includes(word)),
  );
  const isExact = ({ text }) => text.toLowerCase().split(": ")[0] === words.join(" ");
  return [...found.filter(isExact), ...found.filter((entry) => !isExact(entry))];
}

function resultsPanel(query, onJump) {
  const found = search(query);
  const entry = ({ text, value, box, order, isOp }) => {
    const place = isOp && value.item.boxes.map(boxName).at(-1);
    return element(
      "li",
      {},
      element("button", { class: "link", click: () => onJump(value ?? box, order) }, text),
      place && ` in ${place}`,
    );
  };
  const shown = found.length > MOST_RESULTS ? `, of which these are the first ${MOST_RESULTS}` : "";
  return (
    query.trim() && [
      element("h2", {}, `${countText(found.length, "result")}${shown}`),
      element("ol", {}, found.slice(0, MOST_RESULTS).map(entry)),
    ]
  );
}
