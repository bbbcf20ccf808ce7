// The page's controls, and its start. The files in scripts/ run before this one.

const FEW_NODES = 12;

let scene;
let plan; // the width of rows, which stays while modules open and close

const panel = document.querySelector("aside");
const shownBy = (target) => {
  const id = target.closest(".toggle")?.dataset.module ?? target.closest(".node, .cluster")?.id;
  return [...scene.nodes, ...scene.frames].find((shown) => shown.id === id);
};

// Laying out

// The rows that show the picture largest. If it cannot be read whole, they fit the width alone.
function choosePlan() {
  const room = (canvas.clientWidth - 2 * MARGIN) / READABLE;
  const isLarge = scene.nodes.length > 60;
  const plans = (isLarge ? [1, 0.85] : [1.08, 1, 0.92, 0.82, 0.7]).flatMap((part) =>
    (scene.frames.length && !isLarge ? [0, 150, 300] : [0]).map((shrink) => ({
      width: room * part,
      shrink,
    })),
  );
  const judged = (tried) => {
    layOut(scene, tried);
    const [scale, { width, height }] = [scaleToFit(scene.root), scene.root];
    // Larger text is worth little once it is easy to read, and each edge from row to row costs.
    const turns = sum([scene.root, ...scene.frames].map((box) => box.turns));
    const merit =
      scale >= READABLE
        ? 100 + Math.min(scale, 1.1) - 0.04 * turns
        : -height / 1e4 - 100 * Math.max(0, width / room - 1);
    return { ...tried, merit, isWhole: scale >= READABLE };
  };
  return (DATA.wrap ? plans : [{ width: Infinity, shrink: 0 }])
    .map(judged)
    .sort((a, b) => b.merit - a.merit)[0];
}

// To fit the window, small arrays give up their numbers, and the innermost modules close.
function planAfresh(mayClose) {
  for (;;) {
    scene = buildScene();
    for (const hasNumbers of scene.nodes.length <= DATA.mostNodesWithNumbers
      ? [true, false]
      : [false]) {
      if (!hasNumbers && scene.hasNumbers && !scene.drawsNumbers) break;
      measure(Object.assign(scene, { hasNumbers }));
      plan = { ...choosePlan(), hasNumbers };
      if (plan.isWhole || scene.nodes.length <= FEW_NODES) return;
    }
    const inside = (frame) => scene.nodes.filter((node) => node.part.boxes.includes(frame.part));
    const closable = scene.frames.filter((frame) => {
      const own = inside(frame);
      return (
        frame.kind === "module" &&
        2 * own.length < scene.nodes.length + FEW_NODES &&
        frame.part.boxes.length &&
        !own.some((node) => node.trouble.isStart)
      );
    });
    if (!mayClose || !closable.length) return;
    const deepest = greatest(closable.map((frame) => frame.part.boxes.length));
    for (const { part } of closable) if (part.boxes.length === deepest) state.closed.add(part);
  }
}

function build() {
  scene = Object.assign(buildScene(), { hasNumbers: plan.hasNumbers });
  measure(scene);
  layOut(scene, plan);
  drawScene(scene);
  drawLegend(scene);
  refill(
    byId("repeats"),
    scene.frames.filter((frame) => frame.kind === "loop").map((frame) => repeatPanel(frame, pick)),
  );
  // The step stays at the same moment, whichever node now holds it.
  const { step } = state;
  setStep(step && stepAt(scene, positionOf(scene, step.order, step.isBackward)), step?.order);
}

function toggleModule(shown) {
  if (shown?.kind !== "module") return;
  const { part, x, y } = shown;
  if (!state.closed.delete(part)) state.closed.add(part);
  build();
  const now = scene.shown.get(part);
  aim({ x: camera.x + now.x - x, y: camera.y + now.y - y });
  keepInSight(now);
  refresh();
  svg.querySelector(`.toggle[data-module=${now.id}]`).focus({ preventScroll: true });
}

// Stepping

// `order` is the op that the step is at, which a closed module keeps for when it opens again.
function setStep(step, order = step?.isBackward ? step.end : step?.start) {
  if (step || state.step) state.picks.clear();
  state.step = step && { ...step, order };
  if (step) pickAt(step.node.loops, step.start);
}

function goTo(position) {
  setStep(stepAt(scene, clamp(position, -1, 2 * callsOf(scene).length - 1)));
  const marksList = byId("marks").querySelector("details");
  if (marksList && state.step) marksList.open = false;
  refresh();
  if (state.step) keepInSight(state.step.node);
  panel.scrollTop = 0;
  practice.questions[0]?.input.focus({ preventScroll: true });
}

const position = () => state.step?.position ?? -1;

function next() {
  if (state.isAsking) byId("give-up").click();
  else goTo(position() + 1);
}

function leaveLoop() {
  const loop = state.step?.node.loops.at(-1);
  if (!loop) return;
  const { first, count } = runOf(loop);
  const [start, stop] = [loop.starts[first], loop.starts[first + count] ?? Infinity];
  let at = position();
  const isInside = (step) =>
    step?.node.loops.includes(loop) && step.start >= start && step.start < stop;
  while (isInside(stepAt(scene, at)) && stepAt(scene, at).isBackward === state.step.isBackward)
    at++;
  goTo(at);
}

// A repeat counts from 1. With none, all show.
function pick(loop, repeat) {
  const { step } = state;
  const at = repeat && runOf(loop).first + clamp(repeat, 1, runOf(loop).count) - 1;
  if (repeat && step?.node.loops.includes(loop)) {
    // The same step, in that repeat.
    const calls = callsOf(scene).filter((call) => call.node === step.node);
    const order = (calls.find((call) => call.start >= loop.starts[at]) ?? calls.at(-1)).start;
    setStep(stepAt(scene, positionOf(scene, order, step.isBackward)));
  } else {
    if (step?.node.loops.some((x) => x === loop || loop.loops.includes(x))) setStep(undefined);
    pickAt(
      repeat ? [...loop.loops, loop] : loop.loops.filter((x) => state.picks.has(x)),
      loop.starts[at ?? runOf(loop).first],
    );
    if (!repeat)
      for (const box of state.picks.keys())
        if (box === loop || box.loops.includes(loop)) state.picks.delete(box);
  }
  refresh();
}

function pickAnother(change) {
  const near = state.step?.node ?? state.selected;
  const loop =
    (near?.kind === "loop" ? near : near?.loops.at(-1)) ??
    scene.frames.find((frame) => frame.kind === "loop")?.part;
  if (loop) pick(loop, state.picks.has(loop) ? Math.max(1, repeatOf(loop) + change) : 1);
}

function refresh() {
  const { step } = state;
  state.isAsking =
    state.isPractice && Boolean(step?.isBackward) && !practice.outcomes.has(step.start);
  practice.questions = [];
  const answered = () => (refresh(), byId("next").disabled || byId("next").focus());
  refill(byId("step"), step ? explain(step, answered) : overview());
  paint(scene);
  for (const frame of scene.frames) frame.update?.(scene);
  const selected = scene.shown.get(state.selected);
  refill(byId("details"), selected && detailsPanel(selected));

  const count = callsOf(scene).length;
  const repeats = step?.node.loops
    .map((loop) => `, repeat ${repeatOf(loop)} of ${runOf(loop).count}`)
    .join("");
  byId("status").textContent = step
    ? `${step.isBackward ? "Backward" : "Forward"} pass, step ${(step.position % count) + 1} of ${count}${repeats}`
    : "The whole graph";
  Object.assign(byId("timeline"), { max: 2 * count - 1, value: position() });
  byId("previous").disabled = !step;
  byId("next").disabled = position() === 2 * count - 1 && !state.isAsking;
  byId("leave").hidden = !step?.node.loops.length;
}

function overview() {
  const start = state.isPractice
    ? "The gradients are hidden. Step through the forward pass, and then enter each one as it comes back."
    : "Press Next or → to step through both passes. Click a node for its details.";
  return [paragraph("", start), DATA.notes.map((note) => paragraph("note", note))];
}

// Finding

function select(shown) {
  state.selected = shown?.part;
  refresh();
  const section = shown?.panel ?? byId("details");
  if (shown)
    panel.scrollTop = Math.max(
      0,
      Math.min(section.offsetTop, section.offsetTop + section.offsetHeight - panel.clientHeight),
    );
}

// To a value or to one call of a module. The modules around it open, and no others change.
function jumpTo(target, order) {
  const part = target.calls ? target : target.origin.item;
  order ??= target.op ? target.order : (target.terms.at(-1)?.user ?? userOf(target))?.order;
  if (part.boxes.filter((box) => state.closed.delete(box)).length) build();
  if (state.step && part.loops.length) setStep(undefined);
  if (order != null) pickAt(part.loops, order);
  aim({ scale: Math.max(camera.scale, READABLE) });
  keepInSight(scene.shown.get(part));
  select(scene.shown.get(part));
}

let markNumber = -1;
const nextMark = () =>
  marks.length && jumpTo(marks[(markNumber = (markNumber + 1) % marks.length)]);

byId("search").addEventListener("input", ({ target }) => {
  refill(byId("results"), resultsPanel(target.value, jumpTo));
  panel.scrollTop = 0;
});
byId("search").addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape") refill(byId("results"), (target.value = ""));
  const first = byId("results").querySelector("button");
  if (key === "Enter") first?.click();
  if (key === "ArrowDown") first?.focus();
});

// Input

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function togglePractice() {
  state.isPractice = !state.isPractice;
  byId("practice").setAttribute("aria-pressed", state.isPractice);
  practice.outcomes.clear();
  goTo(position());
}

const PAN = 80; // pixels
const COMMANDS = [
  ["next", ["ArrowRight"], next],
  ["previous", ["ArrowLeft"], () => goTo(position() - 1)],
  ["overview", ["Escape"], () => (state.picks.clear(), goTo(-1))],
  ["leave", ["l"], leaveLoop],
  ["practice", ["p"], togglePractice],
  ["theme", ["t"], toggleTheme],
  ["zoom-in", ["+", "="], () => zoom(1.25)],
  ["zoom-out", ["-"], () => zoom(0.8)],
  ["fit", ["0"], () => fit(scene.root)],
  [undefined, ["b"], () => goTo(callsOf(scene).length)],
  [undefined, ["m"], nextMark],
  [undefined, ["["], () => pickAnother(-1)],
  [undefined, ["]"], () => pickAnother(1)],
  [undefined, ["/"], () => enter(byId("search"))],
  [undefined, ["Shift ArrowLeft"], () => pan(PAN, 0)],
  [undefined, ["Shift ArrowRight"], () => pan(-PAN, 0)],
  [undefined, ["Shift ArrowUp"], () => pan(0, PAN)],
  [undefined, ["Shift ArrowDown"], () => pan(0, -PAN)],
];
for (const [id, , run] of COMMANDS) if (id) byId(id).addEventListener("click", run);
byId("timeline").addEventListener(
  "input",
  ({ target }) => (goTo(Number(target.value)), target.focus()),
);

const activate = (target) => (target.closest(".toggle") ? toggleModule : select)(shownBy(target));

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (target.matches("input")) return key === "Escape" && target.blur();
  const name =
    event.shiftKey && key.startsWith("Arrow")
      ? `Shift ${key}`
      : key.length > 1
        ? key
        : key.toLowerCase();
  const isPressed = (key === "Enter" || key === " ") && svg.contains(target);
  const run = isPressed
    ? () => activate(target)
    : COMMANDS.find(([, keys]) => keys.includes(name))?.[2];
  if (run) event.preventDefault();
  run?.();
});
canvas.addEventListener(
  "click",
  ({ target, detail }) =>
    travel > 4 || (detail > 1 && target.closest(".toggle")) || activate(target),
);
canvas.addEventListener(
  "dblclick",
  ({ target }) => target.closest(".toggle") || toggleModule(shownBy(target)),
);
canvas.addEventListener("focusin", ({ target }) => {
  const shown = target.matches(":focus-visible") && shownBy(target);
  if (shown)
    keepInSight(
      target.matches(".toggle")
        ? { x: shown.x + shown.width - 12, y: shown.y - 6, width: 18, height: 18 }
        : shown,
    );
});

// The start. A notebook may give the frame its size later, and a phone may be turned.

let laidOutFor = 0; // the width

function adapt() {
  const width = canvas.clientWidth;
  if (!width) return;
  if (Math.abs(width - laidOutFor) < 0.2 * laidOutFor) return aim({});
  planAfresh(DATA.mayClose && !laidOutFor);
  laidOutFor = width;
  build();
  refresh();
  fit(scene.root, READABLE);
  const first = state.step?.node ?? scene.nodes.find((node) => node.trouble.isStart);
  if (first) keepInSight(first);
}

refill(
  byId("verdict"),
  DATA.verdict.map((line) => paragraph("", line)),
);
refill(byId("marks"), marksPanel(jumpTo));
drawLegend(buildScene());
adapt();
new ResizeObserver(adapt).observe(canvas);
