// The steps of both passes, in the order in which they ran, and what each of them says.

const MOST_OPERANDS = 8;
const MOST_TERMS = 6;
const MOST_TARGETS = 200;

// One for each time that an op, a closed module or a summary ran.
function callsOf(scene) {
  const callsOfNode = (node) => {
    const box = node.kind === "module" ? node.part : node.loops.at(-1);
    if (node.kind === "op") return node.values.map((value) => [value]);
    return [...groupBy(node.values, (value) => box && repeatAt(box, value.order)).values()];
  };
  scene.calls ??= scene.nodes
    .filter((node) => node.kind !== "leaf" && node.kind !== "output")
    .flatMap((node) =>
      callsOfNode(node).map((ops) => ({ node, ops, start: ops[0].order, end: ops.at(-1).order })),
    )
    .sort((a, b) => a.start - b.start);
  return scene.calls;
}

// Positions count the forward pass and then the backward pass. -1 shows everything.
function stepAt(scene, position) {
  const calls = callsOf(scene);
  const isBackward = position >= calls.length;
  const call = calls[isBackward ? 2 * calls.length - 1 - position : position];
  return call && { ...call, isBackward, position };
}

function positionOf(scene, order, isBackward) {
  const calls = callsOf(scene);
  const index = Math.max(0, countBefore(calls, order + 1, (call) => call.start) - 1);
  return isBackward ? 2 * calls.length - 1 - index : index;
}

const paragraph = (style, ...children) => element("p", { class: style }, children);
const figure = (text, style = "") => element("span", { class: `number ${style}` }, text);
const hinted = (part) =>
  part && filled(part, { hidden: state.isAsking && "", class: `${part.className} hint` }, []);
const joined = (parts, between) => parts.map((part, i) => [i > 0 && between, part]);

function nameOf(value) {
  if (value.name) return value.name;
  return value.op
    ? `${value.outputName ?? "the result"} of ${value.op}`
    : value.isConstant
      ? "a constant"
      : "an input";
}

// The forward pass

const shownValue = (value) =>
  hasFew(value.elements) || (value.shape.length && value.elements?.pairs?.length)
    ? elementsView(value, value.elements)
    : figure(value.isComplex && !value.shape.length ? `(${valueText(value)})` : valueText(value));

// Away from 0 and 1 these are irrational, however round they come out: tanh(400) is not 1.
const TRANSCENDENTAL =
  /^(exp(m1)?|log(1p)?|log(add|sum)exp|(arc)?(sin|cos|tan)h?|erfc?|[gs][ei]lu|.*(sigmoid|softm|softplus|entropy).*)$/;

// Whether the result's own rounding may have hidden something, though every number is short.
function mayBeRounded(value, operands, results) {
  if (TRANSCENDENTAL.test(value.op)) return operands.some((x) => x !== 0 && x !== 1);
  const mayUnderflow = ["×", "÷", "^"].includes(value.symbol) && results.includes(0);
  return mayUnderflow && !value.isComplex && operands.every((x) => x && Number.isFinite(x));
}

// Whether a sum of some of these numbers, or of their products, could lose a small term.
function areFarApart(numbers, precision) {
  const sizes = numbers.map(Math.abs).filter((x) => x > 0 && x < Infinity);
  return greatest(sizes) > Math.min(...sizes) * 10 ** (precision / 2);
}

function opEquation(value) {
  const { inputs, results } = value;
  const all = [...inputs, ...results];
  let operands = inputs.slice(0, MOST_OPERANDS).map(shownValue);
  let result = value.isTuple ? ["(", joined(outputViews(value), ", "), ")"] : shownValue(value);
  const precision = Math.min(...results.map((x) => x.precision));
  const numbers = all.map((x) =>
    x.number == null ? (x.elements?.pairs ?? x.elements) : [x.number],
  );
  let sign = !numbers.every(hasFew)
    ? "→"
    : all.every((x, i) => isShownInFull(x, numbers[i], precision)) &&
        !areFarApart(numbers.flat(), precision)
      ? "="
      : "≈";
  const isInfix = value.symbol && inputs.length === 2;
  if (all.every((x) => x.number != null) && !value.isTuple) {
    const slopes = inputs.map((x, i) => value.slopes[i] ?? constantSlope(value, i));
    const written = equation(
      inputs.map((x) => x.number),
      slopes,
      value.number,
      precision,
    );
    operands = written.texts
      .slice(0, MOST_OPERANDS)
      .map((text) => figure(isInfix ? bracketed(text) : text));
    [result, sign] = [figure(written.answer), written.sign];
  }
  if (sign !== "→") {
    const [given, made] = [
      numbers.slice(0, inputs.length).flat(),
      numbers.slice(inputs.length).flat(),
    ];
    if (mayBeRounded(value, given, made)) sign = "≈";
    // An overflow, or a number that the op is not defined for.
    if (given.every(Number.isFinite) && !made.every(Number.isFinite)) sign = "→";
  }
  const rest = [
    inputs.length > MOST_OPERANDS && `and ${inputs.length - MOST_OPERANDS} more`,
    value.settings,
  ];
  const call = [`${value.op}(`, joined([...operands, ...rest].filter(Boolean), ", "), ")"];
  const left = isInfix
    ? joined(operands, ` ${value.symbol} `)
    : value.isSubscript
      ? [operands, value.title]
      : call;
  return paragraph("formula equation", left, ` ${sign} `, result);
}

function outputViews(value) {
  const views = Array(value.outputs).fill("unused");
  for (const part of value.results) views[part.index] = shownValue(part);
  return views;
}

// No rule runs for a constant. It may move the result as a term does, or as a factor.
const constantSlope = (value, i) =>
  (i && "−÷".includes(value.symbol) ? -1 : 1) *
  ("+−".includes(value.symbol) ? 1 : value.number / value.inputs[i].number || 0);

// What a closed node reads from outside itself, with the terms that it sends back.
function readsOf(step) {
  const inside = new Set(step.ops);
  const terms = step.ops.flatMap((user) => user.inputs.map((_, position) => ({ user, position })));
  const isRead = (source) => !inside.has(source.origin) && !(source.op && !source.origin.item);
  return groupBy(
    terms.filter((term) => isRead(sourceOf(term))),
    sourceOf,
  );
}

function boxEquation(step) {
  const inside = new Set(step.ops);
  const shown = new Set(step.node.ins.flatMap(currentUses).map(sourceOf));
  const inputs = [...readsOf(step).keys()].filter((source) => shown.has(source));
  const isUsedLater = (x) => x.isOutput || x.terms.some(({ user }) => user.order > step.end);
  const outputs = [...inside].flatMap((op) => op.results).filter(isUsedLater);
  const list = (own) => [
    joined(own.slice(0, MOST_OPERANDS).map(shownValue), ", "),
    own.length > MOST_OPERANDS && ` and ${own.length - MOST_OPERANDS} more`,
  ];
  return paragraph("formula", list(inputs), " → ", list(outputs));
}

// The backward pass

function shownGradient(value, { number, elements }) {
  if (number == null) return UNKNOWN;
  if (value.isScalar) return figure(equation([], [], number, value.precision).answer, "gradient");
  if (hasFew(elements) || elements?.pairs?.length)
    return filled(elementsView(value, elements), { "data-gradient": "" }, []);
  return [figure(shapeText(value.shape)), " ", figure(`‖∇‖ ${numberText(number)}`, "gradient")];
}

// A gradient, or in practice the fields for it.
function shownOrAsked(label, value, gradient, scale) {
  return state.isAsking && canAsk(value, gradient) ? ask(label, value, gradient, scale) : undefined;
}

// Short names for a formula: those of the values where they serve, and else the rule's own.
function symbolsOf(value) {
  const taken = new Map();
  const symbol = (owner, ...choices) => {
    const isFree = (name) =>
      /^[\p{L}_][\p{L}\p{N}_]{0,11}$/u.test(name ?? "") && (taken.get(name) ?? owner) === owner;
    let name = choices.find(isFree) ?? choices.at(-1);
    while ((taken.get(name) ?? owner) !== owner) name += "′";
    taken.set(name, owner);
    return name;
  };
  const own = (source) => (source.isParameter ? source.name.split(".").at(-1) : source.name);
  for (const source of value.inputs) if (own(source)) symbol(source, own(source));
  const inputs = value.inputs.map((source, i) =>
    symbol(source, own(source), value.letters[value.inputs.indexOf(source)] ?? `x${i}`),
  );
  return { ...inputs, y: symbol(value, value.name, "y", "out"), g: symbol("g", "g", "grad") };
}

function ruleOf(value, position, symbols) {
  const [text, at, glossary = []] = value.formulas?.[position] ?? [];
  const { y, g, [position]: own } = symbols;
  const isOne = value.isScalar && value.inputs[position].isScalar;
  const named = (line) => line?.replace(/\{(\d+|g|y)\}/g, (_, key) => symbols[key]);
  const formula = named(text) ?? (isOne ? `${g} · ∂${y}/∂${own}` : `(∂${y}/∂${own})ᵀ · ${g}`);
  const sign = at || value.inputs[position].uses > 1 ? "+=" : "=";
  return [
    hinted(paragraph("formula rule", `d${own}${at ?? ""} ${sign} ${formula}`)),
    glossary.map((line) => hinted(paragraph("note", named(line)))),
  ];
}

function opBackward(value) {
  const symbols = symbolsOf(value);
  const positions = [...value.inputs.keys()].filter((i) => !value.inputs[i].isConstant);
  const toInput = (position) => {
    const source = value.inputs[position];
    const [share, slope, [result]] = [
      shareOf({ user: value, position }),
      value.slopes[position],
      value.results,
    ];
    const asked = shownOrAsked(`Gradient for ${nameOf(source)}`, source, share, result.grad);
    let line = asked ?? shownGradient(source, share);
    if (!asked && slope != null && share.number != null && result.grad != null) {
      const { texts, answer, sign } = equation(
        [result.grad, slope],
        [slope, result.grad],
        share.number,
        Math.min(source.precision, value.precision),
      );
      const product = result.grad * slope;
      const noise = 10 ** (2 - Math.min(source.precision, value.precision)) * Math.abs(product);
      const tiny = { 4: 1e-7, 7: 1e-37 }[Math.min(source.precision, value.precision)] ?? 1e-307;
      const isProduct =
        Object.is(product, share.number) || Math.abs(product - share.number) <= noise + tiny;
      const factor = (text, caption, style) =>
        element(
          "span",
          { class: "factor", "data-caption": caption },
          figure(bracketed(text), style),
        );
      const factors = [factor(texts[0], "upstream", "gradient"), " × ", factor(texts[1], "local")];
      // The engine gives 0 for what the result never used, whatever the slope.
      const isUnused = Number.isNaN(product) && share.number === 0;
      line = isProduct
        ? [factors, ` ${sign} `, figure(answer, "gradient")]
        : isUnused
          ? [line, ", as the result does not use it"]
          : [line, ", which is not ", factors];
    }
    const alias = source.name === symbols[position] ? "" : ` (${symbols[position]})`;
    return element(
      "div",
      { class: "share" },
      element("h3", {}, `To ${nameOf(source)}${alias}`),
      ruleOf(value, position, symbols),
      paragraph("formula amount", line),
    );
  };
  const upstream = (result) => [
    element(
      "h3",
      {},
      value.isTuple
        ? `${symbols.g}[${result.index}], the gradient of ${result.outputName}, ${symbols.y}[${result.index}]`
        : `${symbols.g}, the gradient of the result ${symbols.y}`,
    ),
    paragraph(
      "formula upstream",
      shownGradient(result, wholeGradient(result)),
      result.isHooked && ", after its hook",
    ),
  ];
  const isUsed = (i) =>
    value.formulas?.some((formula) => formula?.flat().join().includes(`{${i}}`));
  const constants = [...value.inputs.keys()].filter(
    (i) => value.inputs[i].isConstant && isUsed(i) && value.inputs[i].name !== symbols[i],
  );
  return [
    state.isAsking && opEquation(value),
    value.results.map(upstream),
    positions.slice(0, MOST_TARGETS).map(toInput),
    constants.map((i) =>
      hinted(
        paragraph(
          "note",
          `${symbols[i]} is ${nameOf(value.inputs[i])} of shape ${shapeText(value.inputs[i].shape)}.`,
        ),
      ),
    ),
    positions.length > MOST_TARGETS &&
      paragraph("note", `And ${countText(positions.length - MOST_TARGETS, "more input")}.`),
    value.rule &&
      hinted(
        paragraph("note", `The rule in short, with g for the upstream gradient. ${value.rule}`),
      ),
  ];
}

function boxBackward(step) {
  const targets = [...readsOf(step)].filter(([source]) => !source.isConstant);
  const modules = step.node.kind === "module" ? [step.node.part] : [];
  const row = ([source, terms]) => {
    const total = totalOf(source, terms);
    const name = source.isParameter ? shortName(source, modules) : nameOf(source);
    const each = () =>
      joined(
        terms.slice(0, MOST_TERMS).map((term) => shownGradient(source, shareOf(term))),
        " and ",
      );
    const isApart = total.number == null && terms.length > 1 && terms.length <= MOST_TERMS;
    const shown =
      shownOrAsked(`Gradient for ${name}`, source, total, 0) ??
      (isApart
        ? each()
        : total.number == null && terms.length > 1
          ? countText(terms.length, "term")
          : shownGradient(source, total));
    return element("tr", {}, element("td", {}, name), element("td", {}, shown));
  };
  return [
    element("h3", {}, "The gradients that it sends back"),
    element("table", { class: "list" }, targets.slice(0, MOST_TARGETS).map(row)),
    targets.length > MOST_TARGETS &&
      paragraph("note", `And ${targets.length - MOST_TARGETS} more.`),
  ];
}

// The terms of a value's gradient that have come back, each with its op, and their sum.
function runningTotal(value) {
  const { step } = state;
  const all = termsOf(value);
  const terms = all.filter(
    (term) => hasArrived(term) || (step?.isBackward && term.user.order >= step.start),
  );
  if (all.length < 2 || !terms.length) return undefined;
  const isComplete = terms.length === all.length;
  const total = totalOf(value, terms);
  const earlier = terms.length > MOST_TERMS ? terms.slice(0, 1 - MOST_TERMS) : [];
  const origin = ({ user }) =>
    user ? `from ${user.op}${user.name ? ` (${user.name})` : ""}` : "as the output";
  const parts = terms
    .slice(earlier.length)
    .map((term) => ({ ...shareOf(term), caption: origin(term), isOpen: !hasArrived(term) }));
  if (earlier.length)
    parts.unshift({
      ...totalOf(value, earlier),
      caption: `from ${earlier.length.toLocaleString("en")} uses`,
      isOpen: !earlier.every(hasArrived),
    });
  const heading = isComplete
    ? `All ${countText(all.length, "term")} of the gradient of ${nameOf(value)}`
    : `So far ${terms.length.toLocaleString("en")} of the ${countText(all.length, "term")} of the gradient of ${nameOf(value)}`;

  const isAsking = parts.some((part) => part.isOpen);
  if (isAsking && !(isComplete && canAsk(value, total))) return undefined;
  let views = parts.map((part) =>
    part.number == null && part === parts[0] && earlier.length ? "…" : shownGradient(value, part),
  );
  let result = total.number != null && [
    hasFew(total.elements?.pairs ?? total.elements) ? " ≈ " : " → ",
    shownGradient(value, total),
  ];
  if (value.isScalar && total.number != null && parts.every((part) => part.number != null)) {
    const { texts, answer, sign } = equation(
      parts.map((part) => part.number),
      parts.map(() => 1),
      total.number,
      value.precision,
    );
    views = texts.map((text, i) => figure(i ? bracketed(text) : text, "gradient"));
    result = [` ${sign} `, figure(answer, "gradient")];
  } else if (
    hasFew(total.elements) &&
    [total, ...parts].every(
      (x) => x.elements && isShownInFull(value, x.elements, value.precision),
    ) &&
    !areFarApart(
      parts.flatMap((x) => x.elements),
      value.precision,
    )
  ) {
    result[0] = " = ";
  }
  if (isAsking)
    result = [
      " = ",
      ask(
        `Total gradient of ${nameOf(value)}`,
        value,
        total,
        greatest(parts.map((x) => Math.abs(x.number))),
      ),
    ];
  const term = (part, i) =>
    element(
      "span",
      { class: "factor term" },
      element("span", {}, part.isOpen ? "?" : views[i]),
      " ",
      element("small", {}, part.caption),
    );
  return element(
    "div",
    { class: "total" },
    element("h3", {}, heading),
    paragraph("formula", joined(parts.map(term), " + "), parts.length > 1 && result),
    parts.length > 1 &&
      value.size > 1 &&
      !hasFew(parts.at(-1).elements?.pairs ?? parts.at(-1).elements) &&
      !isAsking &&
      paragraph("note", "The arrays add up, and their norms do not."),
  );
}

function explain(step, onAnswered) {
  const [value] = step.ops;
  const isOneOp = step.ops.length === 1 && step.node.kind !== "summary";
  const title = step.node.kind === "op" ? value.op : titleOf(step.node);
  const heading = element("h2", {}, `${step.isBackward ? "Backward" : "Forward"}: ${title}`);
  const meaning = isOneOp && value.meaning && paragraph("note", value.meaning);
  if (!step.isBackward) return [heading, isOneOp ? opEquation(value) : boxEquation(step), meaning];

  const body = () => {
    const shared = [...readsOf(step).keys()].filter(
      (source) => !source.isConstant && source.uses > 1,
    );
    const more =
      shared.length > MOST_OPERANDS &&
      paragraph(
        "note",
        `${countText(shared.length - MOST_OPERANDS, "more input")} have other terms too.`,
      );
    return [
      meaning,
      isOneOp ? opBackward(value) : boxBackward(step),
      shared.slice(0, MOST_OPERANDS).map(runningTotal),
      more,
    ];
  };
  practice.questions = [];
  const parts = body();
  if (practice.questions.length) return [heading, parts, practiceControls(onAnswered)];
  if (!state.isAsking) return [heading, parts, state.isPractice && practiceOutcome()];
  state.isAsking = false;
  return [heading, body(), paragraph("note", "Large and complex gradients are not asked for.")];
}
