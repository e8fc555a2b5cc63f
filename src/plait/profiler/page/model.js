// The profile as objects, from the rows that _page.py wrote. Times are in nanoseconds.

const data = JSON.parse(document.getElementById("data").textContent);
const { texts } = data;

// The operators that took most time get these, and the rest share the last. Red is for failures.
const PALETTE = ["#6c8cf5", "#f2a444", "#3dbfa0", "#b48af0", "#5bbfe8", "#ee8fbc", "#a3c653",
                 "#d9c04a", "#c4956c", "#a0a9b8"];
const OTHER_COLOUR = PALETTE.at(-1);
const colours = new Map(
  data.operators.slice(0, PALETTE.length - 1).map((name, rank) => [texts[name], PALETTE[rank]]));

const lines = data.lines.map(([short, full, source]) => ({ short, full, source }));
const tracks = data.tracks.map(([kind, name]) => ({ kind, name, spans: [], waits: [], calls: [] }));

function place(owner, [track, start, length], list = "spans") {
  const span = { owner, track: tracks[track], start, end: start + length };
  span.track[list].push(span);
  return span;
}

const tasks = data.tasks.map((row, number) => {
  const [name, lane, outcome, error, reads, writes] = row.slice(0, 6).map((text) => texts[text]);
  const [line, submitter, queued, chunks, spans] = row.slice(6);
  const task = {
    kind: "task", number, name, lane, outcome, error, reads, writes, queued, chunks,
    line: lines[line], submitter: tracks[submitter], colour: colours.get(name) ?? OTHER_COLOUR,
    follows: [], precedes: [], critical: false, matches: true,
  };
  task.spans = spans.map((span) => place(task, span));
  const onStreams = task.spans.filter((span) => span.track.kind === "stream");
  task.work = onStreams.length ? onStreams : task.spans;
  task.first = task.work[0];
  task.last = task.work.reduce((a, b) => (b.end > a.end ? b : a));
  if (lane !== "inline") place(task, [submitter, queued, 0], "calls");
  return task;
});

for (const task of tasks) {
  for (const [older, hazard] of data.tasks[task.number].at(-1)) {
    task.follows.push({ task: tasks[older], hazard: texts[hazard] });
    tasks[older].precedes.push({ task, hazard: texts[hazard] });
  }
}

const criticalPath = data.critical.map((number) => tasks[number]);
for (const task of criticalPath) task.critical = true;

for (const [reason, line, span] of data.waits) {
  place({ kind: "wait", name: `blocked: ${texts[reason]}`, line: lines[line] }, span, "waits");
}
for (const [name, value, span] of data.annotations) {
  place({ kind: "annotation", name: texts[name], value, colour: OTHER_COLOUR }, span);
}

// A span's `reach` is the latest end of it and all earlier spans. Unlike `end`, it never decreases
// where spans nest, so a binary search can use it.
let totalTime = Math.max(data.end, 1000);
for (const track of tracks) {
  for (const list of [track.spans, track.waits, track.calls]) {
    list.sort((a, b) => a.start - b.start);
    let reach = 0;
    for (const span of list) span.reach = reach = Math.max(reach, span.end);
    totalTime = Math.max(totalTime, reach);
  }
}

// The index of the first span that reaches `time`.
function firstReaching(spans, time) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].reach < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

function* spansBetween(spans, from, to) {
  for (let i = firstReaching(spans, from); i < spans.length && spans[i].start <= to; i++) {
    if (spans[i].end >= from) yield spans[i];
  }
}

// The mean number of tasks running in each of `count` equal parts of the profile.
function load(count) {
  const bins = new Float64Array(count);
  for (const task of tasks) {
    for (const span of task.work) {
      const [from, to] = [span.start, span.end].map((time) => (time / totalTime) * count);
      for (let i = Math.floor(from); i < to; i++) bins[i] += Math.min(to, i + 1) - Math.max(from, i);
    }
  }
  return bins;
}

// Formats a time with three significant digits, or to the precision `step` if that is given.
function duration(time, step) {
  const [unit, size] =
    [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => time >= size) ?? ["ns", 1];
  const finest = step ?? Math.max(1, 10 ** (Math.floor(Math.log10(time || 1)) - 2));
  const decimals = Math.max(0, Math.ceil(Math.log10(size / finest) - 1e-9));
  return `${(time / size).toFixed(decimals)} ${unit}`;
}
