// The two canvases. A frame draws at most one box for each pixel of a row, however many tasks it has.

const [AXIS, ROW, OVERVIEW, MARGIN] = [24, 30, 40, 12];
const MOST_ARROWS = 200;
const FONT = "11px Inter, system-ui, sans-serif";

const timeline = document.getElementById("timeline");
const overview = document.getElementById("overview");
const view = { from: 0, to: totalTime, hovered: null, selected: null, critical: false };
let gutter, width, theme, bins, hatching;

const xOf = (time) => gutter + ((time - view.from) / (view.to - view.from)) * width;
const timeAt = (x) => view.from + ((x - gutter) / width) * (view.to - view.from);
const middleOf = (track) => track.top + ROW / 2;

// Sets up the canvases again after the size or the theme has changed.
function layOut() {
  const style = getComputedStyle(document.documentElement);
  const names = ["card", "ink", "faint", "rule", "stripe", "accent", "blocked", "failed"];
  theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  tracks.forEach((track, row) => (track.top = AXIS + row * ROW));
  const pen = resize(timeline, AXIS + Math.max(tracks.length, 1) * ROW);
  resize(overview, OVERVIEW);
  const longest = tracks.reduce((most, { name }) => Math.max(most, pen.measureText(name).width), 80);
  gutter = Math.round(Math.min(longest + 2 * MARGIN, timeline.clientWidth / 4));
  width = Math.max(timeline.clientWidth - gutter - MARGIN, 1);
  bins = load(Math.ceil(width / 2));

  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const tilePen = Object.assign(tile.getContext("2d"), { fillStyle: theme.blocked });
  for (let i = 0; i < 6; i++) tilePen.fillRect(i, 5 - i, 1, 1);
  hatching = pen.createPattern(tile, "repeat");
  draw();
}

function resize(canvas, height) {
  canvas.style.height = `${height + 1}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: FONT, textBaseline: "middle" });
}

let isFrameDue = false;
function redraw() {
  if (!isFrameDue) requestAnimationFrame(draw);
  isFrameDue = true;
}

function draw() {
  isFrameDue = false;
  drawOverview(overview.getContext("2d"));
  const pen = timeline.getContext("2d");
  const [right, bottom] = [timeline.clientWidth, timeline.clientHeight];
  box(pen, theme.card, 0, 0, right, bottom);
  tracks.forEach((track, row) => {
    if (row % 2 === 0) box(pen, theme.stripe, 0, track.top, right, ROW);
    const repeats = track.kind === "annotations" && tracks[row - 1]?.name === track.name;
    if (!repeats) label(pen, theme.ink, track.name, MARGIN, middleOf(track), gutter - MARGIN - 4);
  });
  if (!tracks.length) label(pen, theme.faint, "No tasks", MARGIN, AXIS + ROW / 2);

  pen.save();
  pen.beginPath();
  pen.rect(gutter, 0, right, bottom);
  pen.clip();
  drawAxis(pen, bottom);
  const focus = [view.selected, view.hovered?.owner].find((item) => item?.kind === "task");
  const neighbours = view.selected && [...focus.follows, ...focus.precedes].map(({ task }) => task);
  const related = neighbours && new Set([focus, ...neighbours]);
  const isLit = (item) => item.kind !== "task" ||
    (related ? related.has(item) : item.matches && (item.critical || !view.critical));
  for (const track of tracks) {
    if (track.kind === "counter") drawCounter(pen, track);
    else drawTrack(pen, track, isLit);
  }
  if (view.critical && !related) drawCriticalPath(pen);
  if (focus) drawFocus(pen, focus);
  pen.restore();
}

function box(pen, fill, x, y, w, h, radius = 0) {
  pen.fillStyle = fill;
  if (!radius) return pen.fillRect(x, y, w, h);
  pen.beginPath();
  pen.roundRect(x, y, w, h, radius);
  pen.fill();
}

function label(pen, fill, text, x, y, room = Infinity) {
  const needed = pen.measureText(text).width;
  const fitting = Math.floor((text.length * room) / needed) - 2;
  pen.fillStyle = fill;
  if (needed <= room) pen.fillText(text, x, y);
  else if (fitting >= 3) pen.fillText(`${text.slice(0, fitting)}…`, x, y, room);
}

function drawOverview(pen) {
  box(pen, theme.card, 0, 0, overview.clientWidth, OVERVIEW);
  const peak = Math.max(1, Math.ceil(Math.max(...bins) - 1e-6));
  label(pen, theme.faint, `running, 0–${peak}`, MARGIN, OVERVIEW / 2, gutter - MARGIN);
  const [left, right] = [view.from, view.to].map((time) => gutter + (time / totalTime) * width);
  pen.beginPath();
  bins.forEach((value, i) => {
    const step = width / bins.length;
    pen.rect(gutter + i * step, OVERVIEW, step, (-value / peak) * (OVERVIEW - 8));
  });
  Object.assign(pen, { fillStyle: theme.accent, globalAlpha: 0.4 }).fill();
  pen.globalAlpha = 0.65;
  box(pen, theme.card, gutter, 0, left - gutter, OVERVIEW);
  box(pen, theme.card, right, 0, gutter + width - right, OVERVIEW);
  pen.globalAlpha = 1;
  if (view.to - view.from >= totalTime) return;
  for (const x of [left - 1, right]) box(pen, theme.accent, x, 0, 1, OVERVIEW);
}

function drawAxis(pen, bottom) {
  const least = ((view.to - view.from) / width) * 100;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
  for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
    const x = Math.round(xOf(tick * step));
    const text = tick ? duration(tick * step, step) : "0";
    box(pen, theme.rule, x, 6, 1, bottom);
    const fits = x + pen.measureText(text).width < gutter + width;
    if (fits) label(pen, theme.faint, text, x + 5, AXIS / 2 + 1);
  }
}

// Calls `paint(span, x, width)` for each visible span that covers a pixel not yet painted.
function eachBox(spans, paint, include = () => true) {
  let painted = -Infinity;
  for (const span of spansBetween(spans, view.from, view.to)) {
    const x = Math.max(xOf(span.start), gutter - 4);
    const w = Math.min(xOf(span.end), gutter + width + MARGIN + 4) - x;
    if ((w < 1 && x < painted) || !include(span.owner)) continue;
    paint(span, x, Math.max(w, 1));
    painted = x + Math.max(w, 1);
  }
}

function drawTrack(pen, track, isLit) {
  const [top, height] = [track.top + 5, ROW - 10];
  const paint = ({ owner, start, end }, x, w) => {
    const hasFailed = owner.outcome === "failed";
    const fill = hasFailed ? theme.failed : owner.colour;
    if (hasFailed && w < 4) return box(pen, fill, x - 2, top, 4, height);
    if (start === end) return box(pen, theme.ink, x - 3, middleOf(track) - 3, 6, 6, 3);
    box(pen, fill, x, top, w > 3 ? w - 0.75 : w, height, w > 6 ? 3 : 0);
    const left = Math.max(x, gutter) + 4;
    if (w > 24) label(pen, "#10141c", owner.name, left, middleOf(track) + 0.5, x + w - left - 3);
  };
  eachBox(track.waits, (_, x, w) => box(pen, hatching, x, track.top + 1, w, ROW - 2));
  eachBox(track.calls, (_, x) => box(pen, theme.faint, x, track.top + ROW - 4, 1, 3));
  pen.globalAlpha = 0.22;
  eachBox(track.spans, paint, (item) => !isLit(item));
  pen.globalAlpha = 1;
  eachBox(track.spans, paint, isLit);
  eachBox(track.spans, paint, (item) => item.outcome === "failed" && isLit(item));
}

function drawCounter(pen, { spans, top }) {
  const values = spans.map(({ owner }) => owner.value);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), 0));
  const yOf = (value) => top + ROW - 4 - ((value - low) / (high - low || 1)) * (ROW - 8);
  const clamp = (x) => Math.min(Math.max(x, 0), gutter + width);
  pen.beginPath();
  for (let i = Math.max(firstReaching(spans, view.from) - 1, 0); spans[i]?.start <= view.to; i++) {
    pen.lineTo(clamp(xOf(spans[i].start)), yOf(values[i]));
    pen.lineTo(clamp(xOf(spans[i + 1]?.start ?? totalTime)), yOf(values[i]));
  }
  Object.assign(pen, { strokeStyle: theme.accent, lineWidth: 1.5 }).stroke();
}

function drawCriticalPath(pen) {
  let drawnTo = -Infinity;
  for (let i = 1; i < criticalPath.length; i++) {
    const [older, newer] = [criticalPath[i - 1].last, criticalPath[i].first];
    if (newer.start < view.from || older.end > view.to || xOf(newer.start) < drawnTo + 12) continue;
    drawArrow(pen, older, newer);
    drawnTo = xOf(newer.start);
  }
}

function drawFocus(pen, task) {
  Object.assign(pen, { strokeStyle: theme.ink, lineWidth: 1.5 });
  for (const { track, start, end } of task.spans) {
    const x = Math.max(xOf(start), 0);
    const w = Math.min(xOf(end), 2 * width + gutter) - x;
    if (w >= 0) pen.strokeRect(x, track.top + 5, Math.max(w, 1), ROW - 10);
  }
  if (task.lane !== "inline") box(pen, theme.ink, xOf(task.queued) - 1, task.submitter.top, 2, ROW);
  for (const { task: older, hazard } of task.follows.slice(-MOST_ARROWS)) {
    drawArrow(pen, older.last, task.first, hazard);
  }
  for (const { task: newer, hazard } of task.precedes.slice(0, MOST_ARROWS)) {
    drawArrow(pen, task.last, newer.first, hazard);
  }
}

// An arrow is solid for a read after a write, and dashed for the other dependencies.
function drawArrow(pen, older, newer, hazard = "read after write") {
  const clamp = (x) => Math.min(Math.max(x, -width), 3 * width);
  const [x0, x1] = [clamp(xOf(older.end)), clamp(xOf(newer.start))];
  const [y0, y1] = [middleOf(older.track), middleOf(newer.track)];
  const bend = Math.min(Math.max((x1 - x0) / 2, y0 === y1 ? 0 : 18), 60);
  const lift = y0 === y1 ? Math.min((x1 - x0) / 3, ROW * 0.6) : 0;
  Object.assign(pen, { strokeStyle: theme.ink, fillStyle: theme.ink, lineWidth: 1.25 });
  pen.setLineDash(hazard === "read after write" ? [] : [4, 3]);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0 + bend, y0 - lift, x1 - bend, y1 - lift, x1, y1);
  pen.stroke();
  pen.setLineDash([]);
  const heading = Math.atan2(lift, bend || 1);
  pen.beginPath();
  pen.moveTo(x1, y1);
  for (const angle of [heading - 0.45, heading + 0.45]) {
    pen.lineTo(x1 - 7 * Math.cos(angle), y1 - 7 * Math.sin(angle));
  }
  pen.fill();
}
