// The text around the canvases, and the mouse and keys. Strings are never parsed as HTML.

const SHORTEST_VIEW = 200;
const MOST_LINKS = 30;
const LANES = {
  inline: "inline, on its caller",
  kernel: "as a queued kernel",
  reference: "in Python",
  closure: "as a closure",
  gpu: "on a GPU",
};

const byId = (id) => document.getElementById(id);
const [search, tooltip, details] = ["search", "tooltip", "details"].map(byId);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("i", {});
  made.style.background = colour;
  return made;
}

function show(from, to) {
  const length = Math.min(Math.max(to - from, SHORTEST_VIEW), totalTime);
  view.from = Math.min(Math.max(from, 0), totalTime - length);
  view.to = view.from + length;
  redraw();
}

function zoom(factor, around = (view.from + view.to) / 2) {
  factor = Math.max(factor, SHORTEST_VIEW / (view.to - view.from));
  show(around - (around - view.from) * factor, around + (view.to - around) * factor);
}

function pan(pixels) {
  const time = (pixels / width) * (view.to - view.from);
  show(view.from + time, view.to + time);
}

function centre(time, length = view.to - view.from) {
  show(time - length / 2, time + length / 2);
}

function frame({ first, last }) {
  centre((first.start + last.end) / 2, Math.max(5 * (last.end - first.start), 5 * SHORTEST_VIEW));
}

function select(task) {
  view.selected = task;
  details.hidden = !task;
  if (task) {
    details.replaceChildren(...describe(task.first, true));
    if (task.last.end < view.from || task.first.start > view.to) centre(task.first.start);
  }
  redraw();
}

// Goes to the next or previous task that passes the search and the critical-path filter.
function step(direction) {
  const start = view.selected?.number ?? (direction > 0 ? -1 : tasks.length);
  for (let i = start + direction; tasks[i]; i += direction) {
    if (tasks[i].matches && (tasks[i].critical || !view.critical)) return select(tasks[i]);
  }
}

function filter(matches, isFiltering) {
  for (const task of tasks) task.matches = !isFiltering || matches(task);
  const count = tasks.filter((task) => task.matches).length;
  byId("matches").textContent = isFiltering ? `${count.toLocaleString("en")} found` : "";
  select(null);
}

function spanAt(x, y) {
  const track = tracks[Math.floor((y - AXIS) / ROW)];
  if (!track || x < gutter) return null;
  const time = timeAt(x);
  if (track.kind === "counter") return track.spans[firstReaching(track.spans, time) - 1] ?? null;
  const distance = ({ start, end }) => Math.max(start - time, time - end, 0);
  for (const spans of [track.spans, track.waits]) {
    const near = [...spansBetween(spans, timeAt(x - 3), timeAt(x + 3))];
    if (near.length) return near.reduce((a, b) => (distance(b) <= distance(a) ? b : a));
  }
  return null;
}

function links(edges, asButtons) {
  const shown = edges.slice(0, asButtons ? MOST_LINKS : 4).map(({ task, hazard }, i) => {
    const name = `${task.name} #${task.number}`;
    if (!asButtons) return i ? `, ${name}` : name;
    return element("button", { onclick: () => select(task) }, `${name} · ${hazard}`);
  });
  const more = edges.length - shown.length;
  return shown.length ? element("span", {}, ...shown, more ? ` and ${more} more` : "") : "";
}

function timesOf(task) {
  if (task.first.track.kind === "not run") return { Queued: `at ${duration(task.queued)}` };
  const time = duration(task.work.reduce((sum, span) => sum + span.end - span.start, 0));
  const where = [...new Set(task.work.map((span) => span.track.name))].join(", ");
  const chunks = task.chunks > 1 ? `, in ${task.chunks.toLocaleString("en")} pieces` : "";
  const caveat = task.first.track.kind === "stream" ? ", until the host saw it finish" : "";
  const delay = duration(task.first.start - task.queued);
  return {
    Ran: `${LANES[task.lane]}${chunks}${task.critical ? ", on the critical path" : ""}`,
    Time: `${time} on ${where}${caveat}`,
    Queued: task.lane === "inline" ? "" : `for ${delay}, by ${task.submitter.name}`,
  };
}

function describe({ owner, track, start, end }, inFull) {
  const facts = {};
  if (owner.line) {
    facts.Line = inFull ? owner.line.full : owner.line.short;
    facts.Source = owner.line.source && element("code", {}, owner.line.source);
  }
  if (owner.kind === "task") {
    Object.assign(facts, {
      Outcome: owner.outcome === "done" ? "" : `${owner.outcome}. ${owner.error}`,
      Reads: owner.reads,
      Writes: owner.writes,
      ...timesOf(owner),
      After: links(owner.follows, inFull),
      Before: links(owner.precedes, inFull),
    });
  } else {
    facts.Value = track.kind === "counter" ? String(owner.value) : "";
    facts.At = duration(start);
    facts.Time = end > start ? duration(end - start) : "";
  }
  const title = owner.kind === "task" ? [swatch(owner.colour), `${owner.name} #${owner.number}`]
                                      : [owner.name];
  const rows = Object.entries(facts).filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return [element("h2", {}, ...title), element("dl", { className: "facts" }, ...rows)];
}

function hover(span, event) {
  if (span !== view.hovered) {
    view.hovered = span;
    if (span) tooltip.replaceChildren(...describe(span, false));
    timeline.style.cursor = span?.owner.kind === "task" ? "pointer" : "";
    redraw();
  }
  tooltip.hidden = !span;
  if (!span) return;
  const { offsetWidth: w, offsetHeight: h } = tooltip;
  const underChart = timeline.getBoundingClientRect().bottom + 6; // where it hides no arrow
  const below = underChart + h < innerHeight ? underChart : event.clientY + 24;
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - w - 8);
  tooltip.style.left = `${Math.max(left, 4)}px`;
  tooltip.style.top = `${below + h < innerHeight ? below : Math.max(event.clientY - h - 20, 4)}px`;
}

function listenToPointer() {
  let drag = null;
  timeline.onpointerdown = (event) => {
    drag = { x: event.clientX, hasMoved: false };
    timeline.setPointerCapture(event.pointerId);
  };
  timeline.onpointermove = (event) => {
    if (!drag) return hover(spanAt(event.offsetX, event.offsetY), event);
    if (!drag.hasMoved && Math.abs(event.clientX - drag.x) < 4) return;
    hover(null);
    pan(drag.x - event.clientX);
    drag = { x: event.clientX, hasMoved: true };
  };
  timeline.onpointerup = (event) => {
    const owner = spanAt(event.offsetX, event.offsetY)?.owner;
    if (drag && !drag.hasMoved) select(owner?.kind === "task" ? owner : null);
    drag = null;
  };
  timeline.onpointercancel = () => (drag = null);
  timeline.onpointerleave = () => hover(null);
  timeline.ondblclick = () => view.selected && frame(view.selected);
  timeline.addEventListener("wheel", (event) => {
    if (event.offsetX < gutter) return; // over the names, the page scrolls as usual
    event.preventDefault();
    hover(null);
    const [dx, dy] = [event.deltaX, event.deltaY].map((d) => d * (event.deltaMode ? 30 : 1));
    if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) pan(dx || dy);
    else zoom(Math.exp(dy * (event.ctrlKey ? 0.01 : 0.003)), timeAt(event.offsetX));
  }, { passive: false });
  overview.onpointerdown = overview.onpointermove = (event) => {
    if (event.buttons) centre(((event.offsetX - gutter) / width) * totalTime);
  };
}

function listenToControls() {
  const keys = {
    w: () => zoom(0.5),
    s: () => zoom(2),
    a: () => pan(-width / 5),
    d: () => pan(width / 5),
    f: () => view.selected && frame(view.selected),
    0: () => show(0, totalTime),
    "[": () => step(-1),
    "]": () => step(1),
    escape: () => select(null),
  };
  document.onkeydown = (event) => {
    if (event.target === search) return event.key === "Enter" ? step(1) : undefined;
    if (!event.ctrlKey && !event.metaKey) keys[event.key.toLowerCase()]?.();
  };
  byId("zoom-in").onclick = keys.w;
  byId("zoom-out").onclick = keys.s;
  byId("fit").onclick = keys[0];
  byId("critical").onclick = ({ target }) => {
    target.setAttribute("aria-pressed", (view.critical = !view.critical));
    select(null);
  };
  search.oninput = () => {
    const wanted = search.value.toLowerCase();
    const textsOf = ({ name, outcome, line }) => [name, outcome, line.short, line.source];
    filter((task) => textsOf(task).some((text) => text.toLowerCase().includes(wanted)), wanted);
  };

  const system = matchMedia("(prefers-color-scheme: dark)");
  const setTheme = (isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    layOut();
  };
  system.onchange = () => setTheme(system.matches);
  byId("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
  setTheme(system.matches);
  new ResizeObserver(layOut).observe(byId("legend"));
}

function fillIn() {
  for (const [name, value, detail] of data.figures) {
    const figure = element("dd", {}, element("b", {}, value), " ", element("span", {}, detail));
    byId("figures").append(element("div", {}, element("dt", {}, name), figure));
  }
  for (const [name, colour] of colours) {
    const onclick = () => {
      search.value = search.value === name ? "" : name;
      filter((task) => task.name === name, search.value);
    };
    byId("legend").append(element("button", { onclick }, swatch(colour), name));
  }
  const others = [
    [data.operators.length > colours.size, swatch(OTHER_COLOUR), "others"],
    [tasks.some((task) => task.outcome === "failed"), swatch("var(--failed)"), "failed"],
    [data.waits.length, element("i", { className: "blocked" }), "caller blocked"],
  ];
  for (const [isShown, ...entry] of others) {
    if (isShown) byId("legend").append(element("span", {}, ...entry));
  }
  for (const [headings, alignment, rows, omitted] of data.tables) {
    const row = (tag, cells) => element("tr", {}, ...cells.map((cell, i) =>
      element(tag, { className: alignment[i] === ">" ? "number" : "" }, cell)));
    const table = element("table", {}, row("th", headings), ...rows.map((each) => row("td", each)));
    const more = omitted ? element("div", { className: "more" }, `and ${omitted} more`) : "";
    byId("tables").append(element("section", { className: "card" }, table, more));
  }
}

fillIn();
listenToPointer();
listenToControls();
