// A layered layout from left to right, of each box by itself, in rows where it would be too wide.
//
// A box's odd columns hold its nodes and inner boxes, and the even ones the edges' labels. An edge
// has a segment in each box that it runs in, and a cell in each column that the segment crosses.

const PADDING = 10; // inside a box
const CELL_GAP = 10;
const ROW_GAP = 10;
const LANE_GAP = 7; // between the edges that run back below a row

// Gives every node and frame its x and y, and every edge its points. Sizes must be measured.
function layOut(scene, { width, shrink }) {
  for (const box of [scene.root, ...scene.frames]) box.segments = [];
  scene.links.forEach(splitIntoSegments);
  arrangeBox(scene.root, width, shrink);
  Object.assign(scene.root, { x: 0, y: 0 });
  for (const box of [scene.root, ...scene.frames]) {
    for (const kid of box.kids) Object.assign(kid, { x: box.x + kid.left, y: box.y + kid.top });
  }
  for (const link of scene.links) {
    const moved = (box, point) => ({ ...point, x: box.x + point.x, y: box.y + point.y });
    link.points = link.segments.flatMap(({ box, points }) => points.map((x) => moved(box, x)));
    link.labelAt = moved(link.main.box, link.main.labelAt);
  }
}

// A segment that has no `from` enters its box on the left, and one with no `to` leaves on the right.
function splitIntoSegments(link) {
  const level =
    link.loop ?? framesAround(link.tail).find((box) => framesAround(link.head).includes(box));
  const main = {
    link,
    box: level,
    from: link.tail,
    to: link.head,
    label: link.size,
    runsBack: Boolean(link.loop),
  };
  const added = (segment) => (segment.box.segments.push(segment), segment);
  const [leaving, entering] = [[], []];
  while (main.from.parent !== level) {
    const { from, fromInner } = main;
    // Edges from one node leave its box as one line.
    const shared = from.parent.segments.find(
      (x) => x.from === from && !x.to && x.fromInner === fromInner,
    );
    leaving.push(shared ?? added({ link, box: from.parent, from, fromInner }));
    Object.assign(main, { from: from.parent, fromInner: leaving.at(-1) });
  }
  while (main.to.parent !== level) {
    entering.unshift(added({ link, box: main.to.parent, to: main.to, toInner: main.toInner }));
    Object.assign(main, { to: main.to.parent, toInner: entering[0] });
  }
  link.main = added(main);
  link.segments = [...leaving, main, ...entering];
}

function arrangeBox(box, width, shrink) {
  // Room is left beside a box only if something is to stand there.
  const inset = box.kids.length > 1 ? shrink : 0;
  for (const kid of box.kids)
    if (kid.kids) arrangeBox(kid, Math.max(260, width - inset - 50), shrink);
  const columns = makeColumns(box);
  orderColumns(columns);
  spreadPorts(box);
  const rows = breakIntoRows(columns, width);
  box.segments.forEach(passRowsBy);
  box.turns = sum(
    rows.map((row) => row.columns.at(-1).flatMap((cell) => cell.rights).length ** 1.3),
  );
  box.turns += box.segments.filter((x) => x.runsBack && x.from.cell.row !== x.to.cell.row).length;
  rows.forEach(levelRow);
  placeRows(box, rows);
}

function makeColumns(box) {
  const forward = box.segments.filter((segment) => !segment.runsBack);
  const ins = groupBy(
    forward.filter((x) => x.from && x.to),
    (x) => x.to,
  );
  const outs = groupBy(
    forward.filter((x) => x.from),
    (x) => x.from,
  );
  // Each kid stands as late as it can, so that a leaf is beside its first use.
  const depths = new Map(box.kids.map((kid) => [kid, 0]));
  const waiting = new Map(
    box.kids.map((kid) => [kid, outs.get(kid)?.filter((x) => x.to).length ?? 0]),
  );
  const ready = box.kids.filter((kid) => !waiting.get(kid));
  for (const kid of ready) {
    for (const { from } of ins.get(kid) ?? []) {
      depths.set(from, Math.max(depths.get(from), depths.get(kid) + 1));
      waiting.set(from, waiting.get(from) - 1);
      if (!waiting.get(from)) ready.push(from);
    }
  }
  for (const kid of box.kids) {
    if (kid.kind === "output") depths.set(kid, depths.get(ins.get(kid)[0].from) - 1);
  }

  const deepest = greatest([...depths.values()]);
  const columns = Array.from({ length: 2 * deepest + 3 }, () => []);
  const addCell = (column, traits) => {
    const cell = { column, width: 0, above: 0, below: 0, y: 0, lefts: [], rights: [], ...traits };
    columns[column].push(cell);
    return cell;
  };
  for (const kid of box.kids) {
    const half = kid.height / 2;
    // A leaf beside a box would be far from its use, so it takes the place of its empty label.
    const isBare =
      kid.kind === "leaf" && kid.outs.length && kid.outs.every((link) => !link.size.width);
    const isBesideBox =
      isBare && box.kids.some((other) => other.kids && depths.get(other) === depths.get(kid));
    kid.cell = addCell(2 * (deepest - depths.get(kid)) + 1 + Boolean(isBesideBox), {
      kid,
      width: kid.width,
      above: half,
      below: half,
    });
  }
  for (const segment of box.segments) {
    const { from, to, fromInner, toInner, link } = segment;
    segment.fromOffset = fromInner ? fromInner.points.at(-1).y - from.height / 2 : 0;
    segment.toOffset = toInner ? toInner.points[0].y - to.height / 2 : 0;
    if (segment.runsBack) continue;
    const [start, stop] = [from ? from.cell.column + 1 : 0, to ? to.cell.column : columns.length];
    const own = Array.from({ length: stop - start }, (_, i) =>
      addCell(start + i, i ? {} : segment.label),
    );
    segment.labelCell = own[0] ?? from.cell;
    segment.cells = [from?.cell, ...own, to?.cell].filter(Boolean);
    // Heavy ties stay level, so the main line runs straight, and leaves and skips bend to join it.
    const weight = link.tail.kind === "leaf" ? 1 : own.length > 1 ? 1.5 : 3;
    segment.cells.slice(1).forEach((right, i) => {
      const left = segment.cells[i];
      const tie = { left, right, segment, weight: left.kid || right.kid ? weight : 6 };
      left.rights.push(tie);
      right.lefts.push(tie);
    });
  }
  return columns;
}

const leftY = (tie) => tie.left.y + (tie.left.kid ? tie.segment.fromOffset : 0);
const rightY = (tie) => tie.right.y + (tie.right.kid ? tie.segment.toOffset : 0);

// First operands come in on top, unless sweeps by barycentre find an order with fewer crossings.
function orderColumns(columns) {
  const rank = (column) => column.forEach((cell, i) => (cell.y = i * 1e4));
  const mean = (cell, side, y) =>
    cell[side].length ? sum(cell[side].map(y)) / cell[side].length : undefined;
  const sweep = (list, side, y) => {
    for (const column of list) {
      const tied = column.filter((cell) => cell[side].length);
      const keys = new Map(tied.map((cell) => [cell, mean(cell, side, y)]));
      const sorted = [...tied].sort((a, b) => keys.get(a) - keys.get(b)).values();
      column.forEach((cell, i) => keys.has(cell) && (column[i] = sorted.next().value));
      rank(column);
    }
  };
  const crossings = () =>
    sum(
      columns.map((column) => {
        const ties = column.flatMap((cell) => cell.rights).map((tie) => [leftY(tie), rightY(tie)]);
        return sum(ties.map(([a, b]) => ties.filter(([c, d]) => a < c && b > d).length));
      }),
    );
  const operand = (tie) => rightY(tie) + (tie.right.kid ? tie.right.lefts.indexOf(tie) / 100 : 0);
  for (const cell of columns.flat()) {
    cell.lefts.sort(
      (a, b) => (a.segment.link.uses[0]?.position ?? 0) - (b.segment.link.uses[0]?.position ?? 0),
    );
  }
  columns.forEach(rank);
  const backwards = [...columns].reverse();
  sweep(backwards, "rights", operand);
  let best = { count: crossings(), columns: columns.map((column) => [...column]) };
  for (let round = 0; round < 8 && best.count; round++) {
    if (round % 2) sweep(backwards, "rights", rightY);
    else sweep(columns, "lefts", leftY);
    const count = crossings();
    if (count < best.count) best = { count, columns: columns.map((column) => [...column]) };
  }
  best.columns.forEach((column, i) => rank((columns[i] = column)));
}

// Edges into one node arrive side by side, in the order in which they come.
function spreadPorts(box) {
  for (const [node, segments] of groupBy(
    box.segments.filter((x) => x.to && !x.toInner),
    (x) => x.to,
  )) {
    const height = (segment) => (segment.runsBack ? 1e9 : segment.cells.at(-2).y);
    const pitch = Math.min(11, Math.max(0, node.height - 14) / (segments.length - 1 || 1));
    segments.sort((a, b) => height(a) - height(b));
    segments.forEach((segment, i) => (segment.toOffset = (i - (segments.length - 1) / 2) * pitch));
  }
}

const columnWidth = (column) => greatest(column.map((cell) => cell.width));

// The rows that take the least height, counting the edges that must run from one to the next.
function breakIntoRows(columns, width) {
  const widths = columns.map((column) => columnWidth(column) + 16);
  const heights = columns.map((column) => sum(column.map((x) => x.above + x.below + CELL_GAP)));
  const best = new Map([[0, { cost: 0 }]]);
  for (let stop = 2; stop <= columns.length; stop++) {
    if (stop === columns.length - 1) continue;
    const crossing = columns[stop - 1].flatMap((cell) => cell.rights);
    const isStub = ({ segment }) =>
      ["leaf", "fork"].includes(segment.from?.kind) ||
      ["output", "fork"].includes(segment.to?.kind);
    // A label is best in the row of the node that it comes from.
    const toll =
      30 + 15 * crossing.length ** 1.5 + 50 * crossing.filter(isStub).length + (stop % 2 ? 0 : 12);
    let [length, height] = [0, 0];
    for (let start = stop - 1; start >= 0; start--) {
      [length, height] = [length + widths[start], Math.max(height, heights[start])];
      if (!best.has(start)) continue;
      if (length > width && best.has(stop)) break;
      const cost =
        best.get(start).cost + height + toll + 20 * (1 - Math.min(1, length / width)) ** 2;
      if (cost < (best.get(stop)?.cost ?? Infinity)) best.set(stop, { cost, start });
    }
  }
  const rows = [];
  for (let stop = columns.length; stop; stop = best.get(stop).start) {
    rows.unshift({ columns: columns.slice(best.get(stop).start, stop), lanes: [] });
  }
  for (const row of rows) for (const cell of row.columns.flat()) cell.row = row;
  return rows;
}

// An edge that has nothing to do in a row passes it by, in the left margin.
function passRowsBy(segment) {
  const { cells = [], labelCell } = segment;
  const idle = cells.filter(
    ({ row }) => ![cells[0], labelCell, cells.at(-1)].some((x) => x.row === row),
  );
  if (!idle.length) return;
  for (const cell of idle)
    for (const column of cell.row.columns)
      if (column.includes(cell)) column.splice(column.indexOf(cell), 1);
  const [tie, right] = [idle[0].lefts[0], idle.at(-1).rights[0].right];
  right.lefts[right.lefts.indexOf(idle.at(-1).rights[0])] = Object.assign(tie, { right });
  Object.assign(segment, { cells: cells.filter((cell) => !idle.includes(cell)), passesBy: true });
}

// Move the cells up and down until their ties are as level as the order allows.
function levelRow(row) {
  const mean = (wishes) =>
    sum(wishes.map(([y, weight]) => y * weight)) / sum(wishes.map(([, x]) => x));
  const median = (wishes) => {
    let half = sum(wishes.map(([, weight]) => weight)) / 2;
    return wishes.sort((a, b) => a[0] - b[0]).find(([, weight]) => (half -= weight) <= 0)[0];
  };
  // Cells that would overlap are pooled, and move as one.
  function settle(column, middle, leftWeight, rightWeight) {
    const pools = [];
    let offset = 0;
    column.forEach((cell, i) => {
      offset += i ? column[i - 1].below + CELL_GAP + cell.above : 0;
      const wish = (tie, change, weight) =>
        tie.left.row === tie.right.row && weight
          ? [[cell.y + change - offset, weight * tie.weight]]
          : [];
      const wishes = [
        [cell.y - offset, 1e-3],
        ...cell.lefts.flatMap((tie) => wish(tie, leftY(tie) - rightY(tie), leftWeight)),
        ...cell.rights.flatMap((tie) => wish(tie, rightY(tie) - leftY(tie), rightWeight)),
      ];
      let pool = { cells: [[cell, offset]], wishes, y: middle(wishes) };
      while (pools.at(-1)?.y > pool.y) {
        const above = pools.pop();
        const all = [...above.wishes, ...pool.wishes];
        pool = { cells: [...above.cells, ...pool.cells], wishes: all, y: middle(all) };
      }
      pools.push(pool);
    });
    for (const { cells, y } of pools) for (const [cell, offset] of cells) cell.y = y + offset;
  }
  const backwards = [...row.columns].reverse();
  for (const cell of row.columns.flat()) cell.y = 0;
  for (const column of backwards) settle(column, mean, 0, 1);
  for (let round = 0; round < 6; round++) {
    for (const column of round % 2 ? backwards : row.columns) settle(column, mean, 1, 1);
  }
  for (const column of row.columns) settle(column, median, 1, 0);
  for (const column of backwards) settle(column, median, 0.99, 1);
  for (const column of row.columns) settle(column, median, 1, 0.99);
}

// Give the cells their places, and the segments their points.
function placeRows(box, rows) {
  const isRoot = !box.parent;
  const back = box.segments.filter((segment) => segment.runsBack);
  const climbing = back.filter(({ from, to }) => from.cell.row !== to.cell.row);
  const passing = [...climbing, ...box.segments.filter((segment) => segment.passesBy)];
  passing.forEach((segment, i) => (segment.side = 6 + LANE_GAP * i));
  for (const row of rows) {
    row.onward = row.columns.at(-1).flatMap((cell) => cell.rights);
    row.onward.sort((a, b) => leftY(b) - leftY(a));
  }
  const margin =
    4 +
    LANE_GAP *
      (passing.length +
        greatest(rows.map((x) => x.onward.filter((tie) => !tie.segment.passesBy).length)));
  let [top, width] = [isRoot ? 0 : box.header.height, isRoot ? 0 : box.header.width];

  for (const row of rows) {
    const cells = row.columns.flat();
    const shift = top - Math.min(...cells.map((cell) => cell.y - cell.above));
    for (const cell of cells) cell.y += shift;
    let x = margin;
    row.columns.forEach((column, i) => {
      const turning = back.filter(
        ({ from, to }) =>
          to.cell.column === column[0]?.column ||
          from.cell.column === row.columns[i - 1]?.[0]?.column,
      );
      const rise = greatest(
        column
          .flatMap((cell) => cell.lefts)
          .map((tie) => (i ? Math.abs(leftY(tie) - rightY(tie)) : 0)),
      );
      const hasArrow = column.some((cell) => cell.kid && !cell.kid.kids && cell.lefts.length);
      x +=
        (hasArrow ? 15 : 8) +
        Math.min(44, 0.35 * rise) +
        (turning.length && 8 + LANE_GAP * turning.length);
      const own = columnWidth(column);
      for (const cell of column) Object.assign(cell, { start: x, stop: x + own });
      x += own;
    });
    x += LANE_GAP * back.filter(({ from }) => row.columns.at(-1).includes(from.cell)).length * 1.5;
    row.end = x;

    // Below the row run the edges to an earlier repeat, and then those to the next row.
    top = greatest(cells.map((cell) => cell.y + cell.below)) + 4;
    for (const segment of climbing.filter(({ to }) => to.cell.row === row))
      segment.lastLane = top += LANE_GAP;
    for (const segment of back.filter(({ from }) => from.cell.row === row)) {
      segment.lane = top + segment.label.above + 6;
      top = segment.lane + segment.label.below;
      width = Math.max(
        width,
        (climbing.includes(segment) ? margin : segment.to.cell.start) +
          segment.label.width +
          2 * PADDING,
      );
    }
    for (const tie of row.onward) tie.lane = top += LANE_GAP;
    top += row.onward.length ? ROW_GAP : PADDING - 4;
    width = Math.max(width, x + (row.onward.length && 10 + LANE_GAP * row.onward.length) + 4);
  }
  Object.assign(box, { width, height: top });
  for (const kid of box.kids) {
    const { start, stop, y } = kid.cell;
    Object.assign(kid, { left: (start + stop - kid.width) / 2, top: y - kid.height / 2 });
  }
  for (const segment of box.segments) {
    if (segment.runsBack) routeBack(segment, back, margin);
    else routeForward(segment, width, margin);
  }
}

const corner = (x, y) => ({ x, y, isCorner: true });

function routeForward(segment, width, margin) {
  const { from, to, cells, labelCell } = segment;
  const points = from ? [] : [{ x: 0, y: cells[0].y }];
  cells.forEach((cell, i) => {
    const y = cell.y + (!cell.kid ? 0 : i ? segment.toOffset : segment.fromOffset);
    const before = cells[i - 1];
    if (before && before.row !== cell.row) {
      // The lowest edge of a row turns first and takes the outermost way down, so none cross.
      const { onward, end } = before.row;
      const k = onward.findIndex((tie) => tie.segment === segment);
      const outer = onward.slice(k + 1).filter((tie) => !tie.segment.passesBy).length;
      const [right, left] = [end + 8 + LANE_GAP * k, segment.side ?? margin - LANE_GAP * outer - 4];
      points.push(
        corner(right, points.at(-1).y),
        corner(right, onward[k].lane),
        corner(left, onward[k].lane),
        corner(left, y),
      );
    }
    if (!cell.kid) points.push({ x: cell.start, y }, { x: cell.stop, y });
    else if (i)
      points.push({ x: cell.start - (cell.kid.kids ? 0 : 7), y }, { x: cell.kid.left, y });
    else points.push({ x: cell.kid.left + cell.kid.width, y }, { x: cell.stop, y });
  });
  if (!to) points.push({ x: width, y: cells.at(-1).y });
  segment.points = points;
  segment.labelAt = { x: (labelCell.start + labelCell.stop) / 2, y: labelCell.y };
}

function routeBack(segment, back, margin) {
  const { from, to, lane, side } = segment;
  const turn = (end) =>
    LANE_GAP * back.filter((x) => x[end].cell.column === segment[end].cell.column).indexOf(segment);
  const [right, left] = [from.cell.stop + 9 + turn("from"), to.cell.start - 13 - turn("to")];
  const [start, end] = [from.cell.y + segment.fromOffset, to.cell.y + segment.toOffset];
  const climb = side
    ? [corner(side, lane), corner(side, segment.lastLane), corner(left, segment.lastLane)]
    : [corner(left, lane)];
  // A short lane bulges out, to have room for its label.
  const first = side ? margin : left;
  const wide = Math.max(right, first + segment.label.width + PADDING);
  const top = lane - segment.label.above - 3;
  const bulge = wide > right ? [corner(right, top), corner(wide, top)] : [];
  segment.points = [
    { x: from.left + from.width, y: start },
    ...[corner(right, start), ...bulge, corner(wide, lane), ...climb, corner(left, end)],
    { x: to.left, y: end },
  ];
  segment.labelAt = { x: (first + wide) / 2, y: lane };
}

// The SVG path through `points`: level runs, joined by S-curves or by rounded corners.
function pathThrough(points) {
  const toward = (point, other) => {
    const length = Math.hypot(other.x - point.x, other.y - point.y) || 1;
    const part = Math.min(7, length / 2) / length;
    return `${point.x + (other.x - point.x) * part} ${point.y + (other.y - point.y) * part}`;
  };
  const parts = points.map((point, i) => {
    const { x, y } = point;
    const before = points[i - 1];
    if (!before) return `M${x} ${y}`;
    if (point.isCorner)
      return `L${toward(point, before)}Q${x} ${y} ${toward(point, points[i + 1])}`;
    const middle = (before.x + x) / 2;
    return Math.abs(before.y - y) < 0.01
      ? `L${x} ${y}`
      : `C${middle} ${before.y} ${middle} ${y} ${x} ${y}`;
  });
  return parts.join("");
}
