// Pan and zoom, by mouse, wheel, fingers and keys.

const READABLE = 10 / SMALLEST_FONT; // the least scale at which a picture opens
const LARGEST_FIT = 1.4;
const MARGIN = 12; // pixels

const camera = { x: 0, y: 0, scale: 1 }; // the picture's point at the top left, and pixels a unit

function aim(changes) {
  const { x, y, scale } = Object.assign(camera, changes);
  svg.setAttribute(
    "viewBox",
    `${x} ${y} ${canvas.clientWidth / scale} ${canvas.clientHeight / scale}`,
  );
}

const pan = (dx, dy) => aim({ x: camera.x - dx / camera.scale, y: camera.y - dy / camera.scale });

// About a point of the canvas, in pixels.
function zoom(factor, [x, y] = [canvas.clientWidth / 2, canvas.clientHeight / 2]) {
  const scale = clamp(camera.scale * factor, 0.02, 12);
  const change = 1 / camera.scale - 1 / scale;
  aim({ x: camera.x + x * change, y: camera.y + y * change, scale });
}

const scaleToFit = ({ width, height }) =>
  Math.min(
    LARGEST_FIT,
    (canvas.clientWidth - 2 * MARGIN) / width,
    (canvas.clientHeight - 2 * MARGIN) / height,
  );

// Show the whole, or as much from its start as can be shown at the `least` scale.
function fit(whole, least = 0.02) {
  const scale = Math.max(least, scaleToFit(whole));
  const start = (length, room) => Math.min(-MARGIN / scale, (length - room / scale) / 2);
  aim({
    x: start(whole.width, canvas.clientWidth),
    y: start(whole.height, canvas.clientHeight),
    scale,
  });
}

// Pan no more than it takes to show this, or its top left if it is too large.
function keepInSight({ x, y, width, height }) {
  const moved = (at, start, length, pixels) => {
    const room = pixels / camera.scale;
    if (start >= at && start + length <= at + room) return at;
    const margin = clamp((room - length) / 2, MARGIN, 80);
    return Math.min(start - margin, Math.max(at, start + length + margin - room));
  };
  aim({
    x: moved(camera.x, x, width, canvas.clientWidth),
    y: moved(camera.y, y, height, canvas.clientHeight),
  });
}

const pointers = new Map(); // where each pressed pointer last was
let travel = 0; // since the last press. A drag is no click.

function onCanvas({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function grip() {
  const [[x, y], [u, v] = [x, y]] = pointers.values();
  return { centre: [(x + u) / 2, (y + v) / 2], spread: Math.hypot(x - u, y - v) };
}

canvas.addEventListener("pointerdown", (event) => {
  if (!pointers.size) travel = 0;
  pointers.set(event.pointerId, onCanvas(event));
});
window.addEventListener("pointermove", (event) => {
  if (!event.buttons) pointers.delete(event.pointerId); // It was let go outside the page.
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, onCanvas(event));
  const { centre, spread } = grip();
  const [dx, dy] = centre.map((x, i) => x - before.centre[i]);
  travel += Math.hypot(dx, dy);
  pan(dx, dy);
  if (spread && before.spread) zoom(spread / before.spread, centre);
});
for (const type of ["pointerup", "pointercancel"]) {
  window.addEventListener(type, (event) => pointers.delete(event.pointerId));
}
canvas.addEventListener("wheel", (event) => {
  // In a notebook the wheel scrolls past the page, until the reader clicks it.
  if (window.parent !== window && !document.hasFocus() && !event.ctrlKey) return;
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  zoom(Math.exp(-pixels / (event.ctrlKey ? 120 : 500)), onCanvas(event));
});
