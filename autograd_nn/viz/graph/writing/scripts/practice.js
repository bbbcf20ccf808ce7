// Practice: the reader enters each gradient of a backward step before it is shown.

const MOST_ASKED = 16; // elements of one gradient
const TOLERANCE = 0.005; // Three digits are enough.

const practice = { outcomes: new Map(), questions: [] }; // An outcome is kept by the step's start.

const canAsk = (value, { number, elements }) =>
  value.isScalar ? number != null : hasFew(elements) && elements.length <= MOST_ASKED;

// Fields for a gradient. `scale` is the size of what it was computed from.
function ask(label, value, { number, elements }, scale) {
  const field = (expected, i) => {
    const name = value.isScalar ? label : `${label}, element ${i}`;
    const input = element("input", {
      class: "answer",
      "aria-label": name,
      autocomplete: "off",
      spellcheck: "false",
      placeholder: "?",
    });
    practice.questions.push({
      input,
      expected,
      noise: Math.abs(scale) * 10 ** (1 - value.precision) || 0,
    });
    return input;
  };
  return value.isScalar ? field(number) : matrix(value, elements, field);
}

// A decimal, a fraction, inf or NaN. Anything else gives nothing.
function readAnswer(text) {
  const plain = text
    .trim()
    .toLowerCase()
    .replaceAll("−", "-")
    .replace(/inf(inity)?|∞/, "1e999");
  if (plain === "nan") return NaN;
  const parts = plain.split("/").map((part) => (part.trim() ? Number(part) : NaN));
  return parts.length > 2 || parts.some(Number.isNaN) ? undefined : parts[0] / (parts[1] ?? 1);
}

function isRight({ input, expected, noise }) {
  const answer = readAnswer(input.value);
  if (!Number.isFinite(expected)) return Object.is(answer, expected);
  return Math.abs(answer - expected) <= TOLERANCE * Math.abs(expected) + noise;
}

// Firefox does not focus a field for `select` alone.
function enter(input) {
  input.focus();
  input.select();
}

function practiceControls(onAnswered) {
  const feedback = element("p", { id: "feedback", role: "status" });
  let isFirstTry = true;
  const finish = (outcome) => {
    practice.outcomes.set(state.step.start, outcome);
    onAnswered();
  };
  const check = () => {
    const wrong = practice.questions.filter((question) => !isRight(question));
    if (!wrong.length) return finish(isFirstTry ? "right" : "mended");
    for (const question of practice.questions)
      question.input.setAttribute("aria-invalid", wrong.includes(question));
    const isUnread = wrong.some(({ input }) => readAnswer(input.value) === undefined);
    isFirstTry &&= wrong.every(({ input }) => readAnswer(input.value) === undefined);
    feedback.textContent = isUnread
      ? "Enter a number in each field, such as 0.25, -1/3 or 2e-5."
      : `Not yet: ${wrong.length} of ${practice.questions.length} wrong. Three digits are enough.`;
    enter(wrong[0].input);
  };
  for (const { input } of practice.questions) {
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would also press Next, which gets the focus
      const empty = practice.questions.find((question) => !question.input.value);
      if (input.value && empty) empty.input.focus();
      else check();
    });
  }
  const hint = () =>
    byId("step")
      .querySelectorAll(".hint")
      .forEach((part) => (part.hidden = false));
  const button = (id, text, click) => element("button", { id, click }, text);
  const buttons = [
    button("check", "Check", check),
    button("hint", "Show the rule", hint),
    button("give-up", "Show the answer", () => finish("shown")),
  ];
  return [element("p", { class: "buttons" }, buttons), feedback];
}

function practiceOutcome() {
  const all = [...practice.outcomes.values()];
  const outcome = practice.outcomes.get(state.step.start);
  const score = `${all.filter((x) => x === "right").length} of ${countText(all.length, "step")} right at the first try.`;
  return (
    outcome &&
    element(
      "p",
      { id: "feedback", role: "status" },
      outcome === "shown" ? score : `Right. ${score}`,
    )
  );
}
