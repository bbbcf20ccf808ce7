// The graph with every module open, and the moment of the computation that the reader is at.

const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;

// A small array comes as the bytes of its numbers. A large one is unpacked when it is shown.
function unpacked(elements, { isComplex }) {
  if (typeof elements !== "string") return elements;
  const numbers = [...new Float64Array(bytesOf(elements))];
  return isComplex ? { pairs: numbers } : numbers;
}

const values = DATA.rows.map(([kind, order, number, grad, inputs, shares, slopes, rarities]) => {
  const own = { order, number, grad, inputs, shares, slopes, terms: [], ...rarities };
  return Object.assign(Object.create(DATA.kinds[kind]), own);
});
const { items, boxes, edges } = DATA;
const valuesOf = (ids) => ids.map((id) => values[id]);
const marks = valuesOf(DATA.marks);

for (const kind of DATA.kinds)
  kind.size = kind.shape.reduce((product, length) => product * length, 1);
for (const value of values) {
  value.inputs = valuesOf(value.inputs);
  value.results = value.parts ? valuesOf(value.parts) : [value];
  value.origin = values[value.whole] ?? value;
  for (const key of ["elements", "gradElements", "seedElements"])
    value[key] = unpacked(value[key], value);
  value.shareElements &&= value.shareElements.map((x, i) => unpacked(x, value.inputs[i]));
}
// A value's gradient has a term for each use, and they come back from the newest to the oldest.
for (const user of values.filter((x) => x.inputs.length).sort((a, b) => b.order - a.order)) {
  user.inputs.forEach(
    (source, position) => source.isConstant || source.terms.push({ user, position }),
  );
}
for (const part of [...boxes, ...items]) {
  part.boxes = part.box == null ? [] : [...boxes[part.box].boxes, boxes[part.box]];
  part.loops = part.boxes.filter((box) => box.kind === "loop");
}
for (const box of boxes) {
  box.calls = box.calls.map(([order, path, extra]) => ({ order, path, extra }));
  box.starts = box.kind === "loop" ? box.runs.flat() : box.calls.map((call) => call.order);
  box.telling = valuesOf(box.telling);
}
for (const [id, item] of items.entries()) {
  item.id = id;
  item.key = item.kind === "leaf" ? item.values.join() : undefined; // equal for a leaf's copies
  item.values = valuesOf(item.values);
  item.parameters = valuesOf(item.parameters);
  for (const value of [...item.values, ...item.parameters]) {
    if (item.kind === "output") value.isOutput = true;
    else value.item ??= item;
  }
}
for (const edge of edges) {
  Object.assign(edge, { tail: items[edge.tail], head: items[edge.head], loop: boxes[edge.loop] });
  edge.uses = edge.users.map((id, i) => ({ user: values[id], position: edge.positions[i] }));
}

const state = {
  closed: new Set(boxes.filter((box) => box.closed)),
  picks: new Map(), // for a loop, the index in its `starts` of the repeat that shows
  step: undefined, // { node, ops, start, end, isBackward }, or nothing to show all
  selected: undefined, // the item or the box whose details show
  isPractice: false,
  isAsking: false, // The step's gradients are yet to be entered.
};

// Repeats

// How many of the sorted `list` come before `order`.
function countBefore(list, order, orderOf = (x) => x) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (orderOf(list[middle]) < order) low = middle + 1;
    else high = middle;
  }
  return low;
}

const repeatAt = (box, order) => Math.max(0, countBefore(box.starts, order + 1) - 1);

// Those of the sorted `list` that belong to the picked repeats of `loops`.
function picked(list, loops, orderOf = (x) => x.order) {
  const loop = loops.findLast((x) => state.picks.has(x));
  if (!loop) return list;
  const at = state.picks.get(loop);
  const ends = [loop.starts[at], loop.starts[at + 1] ?? Infinity];
  return list.slice(...ends.map((order) => countBefore(list, order, orderOf)));
}

// The repeats of a loop's run that shows, as indices in its `starts`.
function runOf(loop) {
  const run = picked(loop.runs, loop.loops, (starts) => starts[0])[0] ?? loop.runs[0];
  return { first: repeatAt(loop, run[0]), count: run.length };
}

// The picked repeat, counted from 1.
const repeatOf = (loop) => state.picks.get(loop) - runOf(loop).first + 1;

// Show the repeats of `loops` in which the op of this order ran.
function pickAt(loops, order) {
  for (const box of state.picks.keys()) if (box.loops.includes(loops[0])) state.picks.delete(box);
  for (const loop of loops) state.picks.set(loop, repeatAt(loop, order));
}

// What the passes have reached

const sourceOf = ({ user, position }) => user.inputs[position];
const hasValue = (value) =>
  !state.step || !value.op || state.step.isBackward || value.order <= state.step.end;

// Whether an op has handed its gradient on. A term without a user is the seed of an output.
function hasArrived({ user }) {
  const { step } = state;
  if (!step) return !state.isPractice;
  if (!step.isBackward) return false;
  return !user || user.order > step.end || (user.order >= step.start && !state.isAsking);
}

const termsOf = (value) =>
  value.isOutput || value.seed != null ? [{ value }, ...value.terms] : value.terms;
const hasGradient = (value) => value.results.every((x) => hasArrived(x.terms.at(-1) ?? {}));

// A term as { number, elements }. For an array the number is its norm.
function shareOf(term) {
  const { user, position, value } = term;
  const source = value ?? sourceOf(term);
  if (source.uses === 1 && source.grad != null && !source.isHooked) return wholeGradient(source);
  if (!user) return { number: value.seed, elements: value.seedElements };
  return { number: user.shares[position], elements: user.shareElements?.[position] };
}

const wholeGradient = (value) => ({ number: value.grad, elements: value.gradElements });

// The sum of some of a value's terms. Norms do not add up, so for a large array it may be unknown.
function totalOf(value, terms) {
  if (terms.length === termsOf(value).length && value.grad != null && !value.isHooked)
    return wholeGradient(value);
  const shares = terms.map(shareOf);
  if (shares.length === 1) return shares[0];
  if (shares.some((share) => share.number == null)) return {};
  if (value.isScalar) return { number: sum(shares.map((share) => share.number)) };
  const lists = shares.map(({ elements }) => elements?.pairs ?? elements);
  if (!lists.every(Array.isArray)) return {};
  const totals = lists[0].map((_, i) => sum(lists.map((list) => list[i])));
  return { number: norm(totals), elements: value.isComplex ? { pairs: totals } : totals };
}

function groupBy(list, keyOf) {
  const groups = new Map();
  for (const item of list) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
