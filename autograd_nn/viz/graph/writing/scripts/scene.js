// What shows for a choice of closed modules: nodes, boxes and edges, and what each of them says.

const MOST_PARAMETER_ROWS = 4;

// `shown` gives the node or the open box of each item and box that is not hidden.
function buildScene() {
  const root = { kids: [], boxes: [], loops: [] };
  const shown = new Map();
  const nodes = [];
  const frames = [];

  function nodeOf(item) {
    const part = item.boxes.find((box) => state.closed.has(box)) ?? item;
    if (!shown.has(part)) {
      const node = { part, kind: part.kind, loops: part.loops, items: [], ins: [], outs: [] };
      place(node, nodes, "n");
    }
    return shown.get(part);
  }
  function place(child, list, prefix) {
    const box = child.part.boxes.at(-1);
    if (box && !shown.has(box)) place({ part: box, kind: box.kind, kids: [] }, frames, "cluster");
    child.parent = shown.get(box) ?? root;
    child.parent.kids.push(child);
    child.id = prefix + list.length;
    list.push(child);
    shown.set(child.part, child);
  }

  // Copies of a leaf that lead into one closed module are one node.
  const twins = new Map();
  const leafOut = groupBy(
    edges.filter((edge) => edge.tail.kind === "leaf"),
    (edge) => edge.tail,
  );
  for (const copies of groupBy([...leafOut.keys()], (leaf) => leaf.key).values()) {
    const target = (leaf) => leafOut.get(leaf)[0].head.boxes.find((box) => state.closed.has(box));
    for (const [module, same] of groupBy(copies, target)) {
      const outside = same.filter((leaf) => module && !leaf.boxes.includes(module));
      for (const leaf of outside.slice(1)) twins.set(leaf, outside[0]);
    }
  }
  for (const item of items) if (!twins.has(item)) nodeOf(item).items.push(item);

  const links = new Map();
  edges.forEach((edge, number) => {
    const [tail, head] = [nodeOf(twins.get(edge.tail) ?? edge.tail), nodeOf(edge.head)];
    const loop = shown.get(edge.loop);
    if (tail === head && !loop) return;
    const repeats = edge.repeatRoles
      .filter(([, box]) => shown.has(boxes[box]))
      .map(([text]) => text);
    const outlet = tail.kind === "leaf" ? "" : edge.tail.id + edge.tailRole;
    const key =
      head.kind === "module" ? [tail.id, outlet, head.id, loop?.id, repeats].join() : number;
    if (!links.has(key)) {
      const roles = [tail.kind === "op" && edge.tailRole, head.kind === "op" && edge.headRole];
      links.set(key, {
        tail,
        head,
        loop,
        repeats,
        roles,
        uses: [],
        origin: [tail.id, outlet, loop?.id, repeats].join(),
      });
    }
    links.get(key).uses = links.get(key).uses.concat(edge.uses);
  });
  for (const link of links.values()) link.uses.sort(byUser);
  const forks = [];
  const drawn = withForks([...links.values()], forks);
  drawn.forEach((link, number) => {
    link.id = `e${number}`;
    link.tail.outs.push(link);
    link.head.ins.push(link);
  });

  const copies = groupBy(
    nodes.filter((node) => node.kind === "leaf"),
    (node) => node.part.key,
  );
  for (const node of nodes) {
    const ops = node.items.filter((item) => item.kind === "op" || item.kind === "summary");
    const leaves = node.kind === "module" ? node.items.filter((item) => item.kind === "leaf") : [];
    node.values = ops.length ? ops.flatMap((item) => item.values) : node.part.values;
    if (ops.length > 1) node.values.sort((a, b) => a.order - b.order);
    node.ends = node.kind === "module" ? ops.at(-1).values : node.values;
    if (node.kind === "summary") node.ends = node.values.slice(-1);
    node.isCopy = copies.get(node.part.key)?.length > 1;
    node.parameters = [
      ...[...groupBy(leaves, (leaf) => leaf.key).values()].map(([leaf]) => leaf.values),
      ...ops.flatMap((item) => item.parameters.map((leaf) => [leaf])),
    ].filter(([leaf]) => !leaf.isConstant);
  }
  return { root, nodes, frames, forks, links: drawn, shown };
}

const byUser = (a, b) => a.user.order - b.user.order;
const framesAround = (node) => (node.parent ? [node.parent, ...framesAround(node.parent)] : []);

// A value that several nodes in one box read comes into it once, and forks there. So does one that
// the first repeat takes from outside and the others from the repeat before.
function withForks(links, forks) {
  const inputOf = ({ head, uses: [use] }) => [head.id, use.user.item.id, use.position].join();
  const inputs = groupBy(
    links.filter((link) => link.uses.length),
    inputOf,
  ).values();
  const replaced = new Set();
  const added = [];
  for (const alike of groupBy(inputs, (own) =>
    own
      .map((link) => link.origin)
      .sort()
      .join(";"),
  ).values()) {
    const [first] = alike;
    const parent = framesAround(first[0].head).find((box) =>
      alike.every(([x]) => framesAround(x.head).includes(box)),
    );
    if (
      alike.length < 2 ||
      (first.length === 1 && framesAround(first[0].tail).includes(parent) && !first[0].loop)
    )
      continue;
    const loops = parent.part
      ? [...parent.part.loops, ...(parent.kind === "loop" ? [parent.part] : [])]
      : [];
    const fork = { kind: "fork", parent, loops, ins: [], outs: [], width: 5, height: 5 };
    const usesOf = (own) => own.flatMap((link) => link.uses).sort(byUser);
    for (const same of groupBy(alike.flat(), (link) => link.origin).values()) {
      added.push({ ...same[0], head: fork, roles: [same[0].roles[0]], uses: usesOf(same) });
    }
    for (const own of alike)
      added.push({
        tail: fork,
        head: own[0].head,
        repeats: [],
        roles: [own[0].roles[1]],
        uses: usesOf(own),
      });
    for (const link of alike.flat()) replaced.add(link);
    parent.kids.push(fork);
    forks.push(fork);
  }
  return [...links.filter((link) => !replaced.has(link)), ...added];
}

// The values and the uses in the picked repeats

function currentUses(link) {
  const uses = picked(link.uses, link.head.loops, (use) => use.user.order);
  const left =
    link.tail.kind === "leaf" || link.tail.kind === "fork"
      ? []
      : link.tail.loops.filter((x) => !link.head.loops.includes(x));
  if (!left.some((loop) => state.picks.has(loop))) return uses;
  const own = new Set(picked(link.tail.values, left));
  const narrowed = uses.filter((use) => own.has(sourceOf(use).origin));
  return narrowed.length ? narrowed : uses;
}

function currentValues(node) {
  if (node.kind === "output") return node.values;
  if (node.kind !== "leaf") return picked(node.ends, node.loops);
  if (node.values.length === 1) return node.values;
  const used = firstToLast(node.outs.flatMap(currentUses).sort(byUser).map(sourceOf));
  return used.length ? used : node.values;
}

// Each parameter of a closed node, as its leaves in the picked repeats.
function currentParameters(node) {
  if (!node.loops.some((loop) => state.picks.has(loop))) return node.parameters;
  const used = new Set(picked(node.values, node.loops).flatMap((value) => value.inputs));
  return node.parameters
    .map((leaves) => [...new Set(leaves)].filter((x) => used.has(x)))
    .filter((x) => x.length);
}

// Each value that goes along an edge, with the terms that come back for it.
function flowsOf(link) {
  if (link.head.kind === "output") return link.head.values.map((value) => [value, [{ value }]]);
  const uses = currentUses(link);
  const terms = groupBy(uses, sourceOf);
  const sources = [...terms.keys()].some((source) => source.op)
    ? [...terms.keys()].sort((a, b) => a.order - b.order)
    : firstToLast(uses.map(sourceOf));
  return sources.map((source) => [source, terms.get(source)]);
}

// As `_sources` in scene.py.
function firstToLast(leaves) {
  const once = [...new Set(leaves)];
  return once.at(-1) === leaves.at(-1) ? once : [...once, leaves.at(-1)];
}

// Text

function eachOutput(value, describe) {
  if (!value.isTuple) return describe(value);
  const texts = Array(value.outputs).fill("unused");
  for (const part of value.results) texts[part.index] = describe(part);
  return `(${texts.join(", ")})`;
}

const valueText = (value) =>
  eachOutput(value, (x) =>
    x.number == null
      ? (!x.shape.length && x.elements && complexTexts(x.elements)[0]) ||
        shapeText(x.shape) + (x.nonFinite ? ` has ${x.nonFinite}` : "")
      : scalarText(x.number, x.precision),
  );

// Of pairs of a value and a gradient's number.
function gradientText(pairs) {
  if (pairs.every(([, number]) => number == null)) return "";
  const isScalar = pairs.every(([value]) => value.isScalar);
  if (isScalar && pairs.length === 1) return `← ${scalarText(pairs[0][1], pairs[0][0].precision)}`;
  const digits = (isScalar ? 4 : 3) - (pairs.length > 1);
  return (isScalar ? "← " : "‖∇‖ ") + span(pairs, ([, number]) => numberText(number, digits));
}

// The values' gradient, or as much of it as has come back.
function ownGradientText(list) {
  if (list.every(hasGradient)) return gradientText(list.map((value) => [value, value.grad]));
  const arrived = list.length === 1 ? termsOf(list[0]).filter(hasArrived) : [];
  const text = arrived.length && gradientText([[list[0], totalOf(list[0], arrived).number]]);
  return text ? `${text} so far` : "";
}

// A parameter's name leaves out the path of a module that it is in.
function shortName(value, modules) {
  if (!value.isParameter) return value.name;
  const paths = modules.flatMap((box) => box.calls.map((call) => `${call.path}.`));
  return value.name.slice(
    greatest(paths.filter((x) => value.name.startsWith(x)).map((x) => x.length)),
  );
}

// In the picture, the box around a module gives the start of its path.
function shortTitleOf(shown) {
  const outer = shown.kind === "module" && framesAround(shown).find((box) => box.kind === "module");
  const [title, start] = [titleOf(shown), outer && `${titleOf(outer).split(": ")[0]}.`];
  return start && title.startsWith(start) ? title.slice(start.length) : title;
}

function titleOf(shown) {
  const { part, kind } = shown;
  if (kind === "loop") return part.title;
  const list = kind === "module" ? picked(part.calls, part.loops) : currentValues(shown);
  if (list.length !== 1 || (kind === "module" ? part.calls : shown.values).length === 1)
    return part.title;
  if (kind === "module") return list[0].path ? `${list[0].path}: ${part.name}` : part.name;
  if (kind === "leaf")
    return shortName(list[0], part.boxes) ?? (list[0].isConstant ? "constant" : "input");
  return kind === "op" ? list[0].title : part.title;
}

// What is wrong at a node, and whether it starts there.
function troubleOf(node) {
  if (node.kind === "output") return {};
  const isBox = node.kind === "module" || node.kind === "summary";
  const all = isBox ? [...node.values, ...node.parameters.flat()] : node.values;
  const start = all.find((value) => value.alarm);
  const inner =
    start && isBox && (start.op ?? shortName(start, node.kind === "module" ? [node.part] : []));
  if (start) return { text: inner ? `${inner}: ${start.alarm}` : start.alarm, isStart: true };
  const hidden = isBox && all.find((value) => value.grad != null && !Number.isFinite(value.grad));
  const text = all.find((value) => value.spoils)?.nonFinite;
  return { text: text ?? (hidden && `${numberText(Math.abs(hidden.grad))} gradient`) };
}

// Labels are lists of lines: { text, style }, { rows, style } for an array's numbers, or
// { text, figure, gradients } for a parameter. A line that is `hidden` still takes its room.

function numberRows(value, elements, scene) {
  const { shape } = value;
  const fits = shape.length <= 2 && shape.every((length) => length <= DATA.longestDrawnSide);
  const isOwnText = !shape.length && elements === value.elements;
  if (!scene.hasNumbers || !fits || isOwnText || !(elements?.length || elements?.pairs?.length))
    return undefined;
  scene.drawsNumbers = true;
  const texts = elements.pairs ? complexTexts(elements) : elements.map((x) => numberText(x, 3));
  return inRows(texts, shape.at(-1) ?? 1);
}

function nodeLines(node, scene) {
  const list = currentValues(node);
  const [title, first] = [shortTitleOf(node), node.values[0]];
  const { text, isStart } = (node.trouble ??= troubleOf(node));
  const lines = [
    { text: title, style: node.kind === "op" && title.length === 1 ? "symbol" : "title" },
  ];
  const total = (own, prefix = "") => {
    const figure = ownGradientText(own);
    const room =
      own[0].uses > 1 && (own[0].isScalar || Array.isArray(own[0].gradElements)) ? " so far" : "";
    return { text: figure && prefix + figure, style: "gradient", room, slot: true };
  };
  if (node.kind === "op" && node.values.length === 1) {
    for (const value of first.results.filter((x) => x.isScalar && x.uses > 1 && x.grad != null)) {
      lines.push(total([value], value.outputName ? `${value.outputName} ` : ""));
    }
  } else if (node.kind === "leaf") {
    const isFull = !first.isScalar || !node.outs.length;
    const only = node.values.length === 1 ? first : {};
    if (isFull) lines.push({ text: span(list, valueText), style: "value" });
    lines.push({ rows: numberRows(first, only.elements, scene), style: "value" });
    if ((isFull || first.uses > 1) && node.values.some((x) => x.grad != null))
      lines.push(total(list));
    lines.push({
      rows: numberRows(first, only.gradElements, scene),
      style: "gradient",
      hidden: !hasGradient(first),
    });
  } else if (node.parameters.length) {
    lines.push(...parameterLines(node));
  }
  lines.push({ text, style: isStart ? "alarm start" : "alarm" });
  return lines.filter((line) => line.text || line.rows || line.slot);
}

function parameterLines(node) {
  const groups = currentParameters(node);
  if (node.parameters.length > MOST_PARAMETER_ROWS) {
    // A module's are counted in one repeat, and a summary's all together.
    const isKnown = groups.flat().every((leaf) => leaf.grad != null && hasGradient(leaf));
    const gradients = isKnown
      ? [0, -1].map((end) => norm(groups.map((leaves) => leaves.at(end).grad)))
      : [];
    const text = countText(groups.length, node.kind === "module" ? "parameter" : "input");
    const figure = isKnown ? `‖∇‖ ${span(gradients, (x) => numberText(x, 3))}` : "";
    return [{ text, figure, gradients, style: "value" }];
  }
  return groups.map((leaves) => {
    const gradients = leaves.every(hasGradient) ? leaves.map((leaf) => leaf.grad) : [];
    const name = span(
      leaves,
      (leaf) => shortName(leaf, node.kind === "module" ? [node.part] : []) ?? "input",
    );
    const figure = gradientText(gradients.map((number, i) => [leaves[i], number]));
    return { text: `${name} ${span(leaves, valueText)}`, figure, gradients, style: "value" };
  });
}

// A value goes above its edge, and its gradient below.
function linkLines(link, scene) {
  const flows = flowsOf(link);
  const list = flows.map(([value]) => value);
  const isPicked = flows.length === 1 && link.loop && state.picks.has(link.loop.part);
  const repeats = isPicked
    ? [`from repeat ${repeatAt(link.loop.part, list[0].order) - runOf(link.loop.part).first + 1}`]
    : link.repeats;
  const role = { text: [...repeats, ...link.roles].filter(Boolean).join(", "), style: "role" };
  role.room = link.loop ? "000" : "";
  const isFromLeaf = link.tail.kind === "leaf";
  if (
    !flows.length ||
    (isFromLeaf && !list[0].isScalar) ||
    (link.tail.kind === "fork" && list.every((value) => value.isConstant))
  ) {
    return { above: role.text ? [role] : [], below: [], flows };
  }
  const named =
    isFromLeaf || link.tail.kind === "fork" || link.head.kind === "output"
      ? []
      : list.filter((value) => value.name);
  const totals = flows.map(([value, terms]) => totalOf(value, terms));
  const isOnce = flows.length === 1 && !link.head.loops.length && !link.tail.loops.length;
  const size = list[0].isScalar && isOnce ? " large" : "";
  const above = [
    { text: named.length && span(named, (value) => value.name), style: "role" },
    { text: span(list, valueText), style: `value${size}` },
    { rows: isOnce && numberRows(list[0], list[0].elements, scene), style: "value" },
  ];
  const below = [
    {
      text: gradientText(list.map((value, i) => [value, totals[i].number])),
      style: `gradient${size}`,
    },
    { rows: isOnce && numberRows(list[0], totals[0].elements, scene), style: "gradient" },
  ];
  const [isMade, isBack] = [
    list.every(hasValue),
    flows.every(([, terms]) => terms.every(hasArrived)),
  ];
  for (const line of above) line.hidden = !isMade;
  for (const line of below) line.hidden = !isBack;
  const written = (lines) => lines.filter((line) => line.text || line.rows);
  return { above: written([role, ...above]), below: written(below), flows };
}
