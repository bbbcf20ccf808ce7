// Numbers as text, and equations that hold as they are written.

const UNKNOWN = "not kept";

function numberText(number, digits = 4) {
  if (number == null) return "?";
  if (!Number.isFinite(number)) return Number.isNaN(number) ? "NaN" : number > 0 ? "inf" : "-inf";
  const size = Math.abs(number);
  if (size >= 1 && size < 1e6) digits = Math.max(digits, String(Math.round(size)).length);
  const [mantissa, exponent] = number
    .toExponential(digits - 1)
    .split("e")
    .map(Number);
  const isPlain = exponent >= -4 && exponent < digits;
  return isPlain ? String(Number(`${mantissa}e${exponent}`)) : `${mantissa}e${exponent}`;
}

const digitsIn = (text) =>
  text
    .split("e")[0]
    .replace(".", "")
    .replace(/^[-0]+/, "").length;

// The number in full, or nothing if that is long. Digits past `precision` are rounding noise.
function exactText(number, precision, longest) {
  const full = numberText(number, precision);
  return digitsIn(full) <= Math.min(longest, precision - 2) ? full : undefined;
}

// As `scalar_text` in text.py.
function scalarText(number, precision, digits = 4) {
  const exact = exactText(number, precision, 7);
  if (exact) return exact;
  const size = Math.abs(number);
  if (size >= 100 && size < 1e6) digits += String(Math.floor(size)).length - 2;
  const rounded = numberText(number, digits);
  return digitsIn(rounded) < digits - 1 ? `≈${rounded}` : rounded;
}

// Texts for the operands and the result, and the sign between them. `slopes` say how far the
// rounding of each operand moves the result, so digits are added until the reader's sum comes out.
function equation(operands, slopes, result, precision) {
  const exact = [...operands, result].map((x) => exactText(x, precision, 10));
  const effects = operands.map((x, i) => Math.abs(x * slopes[i]));
  const isAbsorbed = effects.some(
    (x) => x > 0 && x < Math.abs(result) * 10 ** -precision && Number.isFinite(result),
  );
  const answer = exact.at(-1) ?? numberText(result, Math.min(6, precision));
  const slack = Math.abs(result) * 10 ** -Math.min(5, precision - 1);
  const miss = (texts) =>
    Math.abs(sum(texts.map((text, i) => (text - operands[i]) * slopes[i] || 0)));

  let texts = operands.map((x, i) => exact[i] ?? numberText(x, Math.min(6, precision)));
  for (let digits = 7; digits <= 17 && miss(texts) > slack; digits++) {
    texts = operands.map((x) => numberText(x, digits));
  }
  const isExact = exact.every(Boolean) && texts.every((text, i) => text === exact[i]);
  return { texts, answer, sign: isExact && !isAbsorbed ? "=" : "≈" };
}

// `pairs` has the real and the imaginary part of each element in turn.
const complexTexts = ({ pairs }) =>
  inRows(pairs, 2).map(
    ([x, y]) => `${numberText(x)}${y < 0 ? "-" : "+"}${numberText(Math.abs(y))}j`,
  );

const inRows = (list, width) =>
  Array.from({ length: list.length / width }, (_, i) => list.slice(i * width, (i + 1) * width));

const bracketed = (text) => (text.startsWith("-") ? `(${text})` : text);
const shapeText = (shape) => `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
const countText = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
const norm = (numbers) => numbers.reduce((total, x) => Math.hypot(total, x), 0);
const greatest = (numbers, least = 0) => numbers.reduce((a, b) => Math.max(a, b), least);
const clamp = (x, low, high) => Math.max(low, Math.min(x, high));

// As `span` in text.py.
function span(items, describe) {
  const [first, last] = [describe(items[0]), describe(items.at(-1))];
  if (first !== last) return `${first} … ${last}`;
  const odd = items.findIndex((item) => describe(item) !== first);
  return odd < 0 ? first : `${first} … ${describe(items[odd])} … ${last}`;
}
