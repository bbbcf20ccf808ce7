// Arrays as numbers, heat maps and histograms, and gradients against the repeat.

const CHART = { width: 300, height: 84 };
const BINS = 24;

const isWide = (value) => value.shape.length > 1 && value.shape.at(-1) > 4;
const isShownInFull = (value, numbers, precision) =>
  numbers.every((x) => exactText(x, precision, value.isComplex ? 4 : isWide(value) ? 3 : 7));

// A few numbers, with one bracket for each matrix of a stack. `cell` may put something else there.
function matrix(value, elements, cell) {
  cell ??= (number) =>
    isWide(value) ? numberText(number, 3) : scalarText(number, value.precision);
  const [height, width] = [value.shape.at(-2) ?? 1, value.shape.at(-1) ?? 1];
  const cells = elements.map((number, i) => element("td", {}, cell(number, i)));
  // A long vector goes on in the next line.
  const rows = value.shape.length < 2 ? [cells] : inRows(cells, width);
  const table = (own) =>
    element(
      "table",
      { class: isWide(value) ? "matrix wide" : "matrix" },
      own.map((row) => element("tr", {}, row)),
    );
  return element(
    "span",
    { class: value.shape.length < 2 ? "array vector" : "array" },
    inRows(rows, height).map(table),
  );
}

const hasFew = (elements) => Array.isArray(elements) && elements.length > 0;

// Whatever shows the elements best: their numbers, a heat map if all were kept, and a histogram.
function elementsView(value, elements) {
  if (Array.isArray(elements)) return hasFew(elements) && matrix(value, elements);
  if (elements.pairs) return matrix(value, complexTexts(elements), (text) => text);
  const buffer = bytesOf(elements.packed);
  const [low, high, zeros] = new Float64Array(buffer, 0, 3);
  const levels = new Int8Array(buffer, 24);
  const fractions = Array.from(levels, (level) =>
    level < -DATA.levels ? NaN : (level / DATA.levels + 1) / 2,
  );
  const isWhole = levels.length === value.size;
  const bad = fractions.filter(Number.isNaN).length;
  const caption = [
    isWhole
      ? `All ${countText(value.size, "element")}`
      : `A random ${levels.length.toLocaleString("en")} of ${countText(value.size, "element")}`,
    value.isComplex && "in absolute value",
    bad < levels.length && `from ${numberText(low)} to ${numberText(high)}`,
    zeros && `${zeros} exactly 0`,
    bad && `${bad} NaN or inf`,
  ];
  return element(
    "figure",
    {},
    isWhole &&
      value.shape.length > 1 &&
      heatMap(
        value,
        fractions.map((x) => low * (1 - x) + high * x),
      ),
    low < high && histogram(fractions, low, high),
    element("figcaption", {}, caption.filter(Boolean).join(", ")),
  );
}

function heatMap(value, numbers) {
  const columns = value.shape.at(-1);
  const rows = value.size / columns;
  // A tall stack of matrices stands side by side.
  const height = value.shape.at(-2);
  const across = clamp(Math.round(Math.sqrt((3 * rows) / columns)), 1, rows / height);
  const down = Math.ceil(rows / height / across);
  const largest = greatest(numbers.filter(Number.isFinite).map(Math.abs)) || 1;
  const cell = (number, i) => {
    const [sheet, row] = [Math.floor(i / columns / height), Math.floor(i / columns) % height];
    const colour = `color-mix(in srgb, var(${number < 0 ? "--negative" : "--positive"}) ${((100 * Math.abs(number)) / largest).toFixed(1)}%, var(--level))`;
    const [x, y] = [
      (sheet % across) * (columns + 1) + (i % columns),
      Math.floor(sheet / across) * (height + 1) + row,
    ];
    return shape("rect", {
      x,
      y,
      width: 1,
      height: 1,
      style: `fill:${Number.isNaN(number) ? "var(--alarm)" : colour}`,
    });
  };
  const size = [across * (columns + 1) - 1, down * (height + 1) - 1];
  const scale = Math.min(16, CHART.width / size[0], 160 / size[1]);
  const attributes = {
    class: "heat-map",
    role: "img",
    "aria-label": "Heat map",
    viewBox: `0 0 ${size.join(" ")}`,
    preserveAspectRatio: "none",
  };
  return [
    shape(
      "svg",
      {
        ...attributes,
        width: Math.max(16, size[0] * scale),
        height: Math.max(16, size[1] * scale),
      },
      numbers.map(cell),
    ),
    element("figcaption", {}, "Blue is negative, and orange positive."),
  ];
}

const chartText = (text, x, y, anchor = "start") =>
  shape("text", { x, y, "text-anchor": anchor }, text);

function histogram(fractions, low, high) {
  const counts = Array(BINS).fill(0);
  for (const x of fractions.filter(Number.isFinite))
    counts[Math.min(BINS - 1, Math.floor(x * BINS))]++;
  const [width, base] = [CHART.width / BINS, 44];
  const bar = (count, i) => {
    const height = count && Math.max(1, (base * count) / greatest(counts));
    return shape("rect", { x: i * width, y: base - height, width: width - 1, height });
  };
  const attributes = {
    class: "chart histogram",
    role: "img",
    "aria-label": "Histogram",
    viewBox: `0 0 ${CHART.width} 60`,
  };
  return shape(
    "svg",
    attributes,
    counts.map(bar),
    chartText(numberText(low), 0, 53),
    chartText(numberText(high), CHART.width, 53, "end"),
  );
}

// The gradient in each repeat of the run that shows, or null where it has not come back.
function seriesOf(loop, list) {
  const { first, count } = runOf(loop);
  return list.slice(first, first + count).map((value) => (hasGradient(value) ? value.grad : null));
}

// The gradients' sizes, on a scale from the least to the greatest. It is logarithmic if they are far apart.
function curve(gradients, { width, height }, loop) {
  const sizes = gradients.map((gradient) => (gradient == null ? null : Math.abs(gradient)));
  const plotted = sizes.filter((size) => size > 0 && size < Infinity);
  const [least, most] = [plotted.reduce((a, b) => Math.min(a, b), Infinity), greatest(plotted)];
  const isLogarithmic = most > 10 * least;
  const scaled = isLogarithmic ? Math.log10 : (size) => size;
  const x = (i) => (width * i) / Math.max(1, sizes.length - 1);
  const y = (size) =>
    height *
    (most > least ? 1 - (scaled(size) - scaled(least)) / (scaled(most) - scaled(least)) : 0.5);

  // Repeats that share a pixel are drawn as their range, so that a spike is not lost.
  let [line, zeros, bad, isJoined] = ["", "", "", false];
  const known = [...sizes.keys()].filter((i) => sizes[i] != null);
  for (const [at, indices] of groupBy(known, (i) => Math.round(x(i)))) {
    const own = indices.map((i) => sizes[i]);
    const heights = own
      .filter((size) => size > 0 && size < Infinity)
      .map(y)
      .sort((a, b) => a - b);
    if (heights.length) line += `${isJoined ? "L" : "M"}${at} ${heights[0]}V${heights.at(-1)}`;
    if (own.includes(0)) zeros += `M${at} ${height + 3}h0`;
    if (!own.every(Number.isFinite)) bad += `M${at} -3h0`;
    isJoined = heights.length > 0;
  }
  const at = state.picks.has(loop) ? x(repeatOf(loop) - 1) : undefined;
  const shapes = [
    shape("path", { class: "axis", d: `M0 0V${height}H${width}` }),
    at != null && shape("path", { class: "cursor", d: `M${at} -2V${height + 2}` }),
    Object.entries({ curve: line, zeros, bad }).map(
      ([name, d]) => d && shape("path", { class: name, d }),
    ),
  ];
  return { shapes, least, most, isLogarithmic, hasZeros: Boolean(zeros), hasBad: Boolean(bad) };
}

function repeatPlot(loop, list, onPick) {
  const gradients = seriesOf(loop, list);
  if (gradients.every((gradient) => gradient == null)) return undefined;
  const [left, width] = [66, CHART.width - 72];
  const { shapes, least, most, isLogarithmic, hasZeros, hasBad } = curve(
    gradients,
    { width, height: CHART.height - 28 },
    loop,
  );
  const click = ({ clientX, currentTarget }) => {
    const box = currentTarget.getBoundingClientRect();
    const place = (((clientX - box.left) / box.width) * CHART.width - left) / width;
    onPick(1 + Math.round(clamp(place, 0, 1) * (gradients.length - 1)));
  };
  // The two ends of the scale get the digits that tell them apart.
  let digits = 3;
  while (digits < 8 && least < most && numberText(least, digits) === numberText(most, digits))
    digits++;
  const ticks =
    least < most
      ? [
          [most, 8],
          [least, CHART.height - 20],
        ]
      : most
        ? [[most, CHART.height / 2 - 6]]
        : [];
  const [first] = list;
  const caption = [
    `${first.isScalar ? "Size" : "Norm"} of the gradient of ${first.op ? `the result of ${first.op}` : (shortName(first, first.item.boxes) ?? "an input")}`,
    isLogarithmic && "on a logarithmic scale",
    hasZeros && "with grey dots for exactly 0",
    hasBad && "with purple dots for NaN or inf",
  ];
  return element(
    "figure",
    {},
    shape(
      "svg",
      {
        class: "chart plot",
        role: "img",
        "aria-label": "Gradient by repeat",
        viewBox: `0 0 ${CHART.width} ${CHART.height}`,
        click,
      },
      shape("g", { transform: `translate(${left} 8)` }, shapes),
      ticks.map(([size, y]) => chartText(numberText(size, digits), left - 5, y, "end")),
      chartText("1", left, CHART.height - 7),
      chartText(String(gradients.length), left + width, CHART.height - 7, "end"),
    ),
    element("figcaption", {}, caption.filter(Boolean).join(", ")),
  );
}
