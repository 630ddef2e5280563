// The operations, as bars on their lanes, over the same steps as the pools. A race marks its two.

const TRACK_PIXELS = 22;
const LEAST_BAR_PIXELS = 3;
const LANES = ["forward", "load", "write", "store", "wire"];

const nameOf = (row, bar) =>
  [row.server, row.title, bar.requests.join(" ") || bar.number].filter(Boolean).join(" ");

// A connection's row is named for where it leads.
function labelOf({ server, title, stream, by }) {
  if (title === "message") return stream.replace(/^messages to/, "→");
  return server && title === "forward" ? server : (title ?? by.split(" ").at(-1));
}

class LaneChart {
  constructor(player) {
    const { tracks, bars, servers } = player.timeline;
    this.player = player;
    this.accesses = accessesOf(player.timeline);
    // An access that is no operation, such as the scheduler's own, gets a row to itself.
    const others = new Set(this.accesses.filter(({ bar }) => !bar).map(({ by }) => by));
    this.rows = [
      ...tracks
        .flatMap((track, index) =>
          inRows(
            track,
            bars.filter((bar) => bar.track === index),
          ),
        )
        .sort((a, b) => placeOfTrack(servers, a) - placeOfTrack(servers, b)),
      ...[...others].map((by) => ({ by, bars: [] })),
    ];
    this.canvas = element("canvas", { role: "img", ariaLabel: "operations against steps" });
    this.marks = element("div.marks");
    this.pointer = element("div.marks");
    this.plot = element("div.plot", {}, this.canvas, this.marks, this.pointer);
    this.plot.style.height = `${this.rows.length * TRACK_PIXELS}px`;
    this.totals = element("span.totals");
    const key = element("span.dim", {}, "a line while queued, a bar while running");
    const head = element("div.lanes-head", {}, element("b", {}, "lanes"), this.totals, key);
    this.root = element("div.lanes", {}, head, this.plot);
    this.plot.onpointermove = (event) => this.pointer.replaceChildren(...this.hover(event));
    this.plot.onpointerleave = () => this.pointer.replaceChildren();
    this.plot.onclick = (event) => {
      const { bar, step } = this.pointAt(event);
      player.goTo(bar?.step ?? step);
    };
    this.plot.ondblclick = () => player.zoomOutFully();
  }

  show({ step, steps, timeline }) {
    const view = [steps.first, steps.last, this.canvas.clientWidth].join();
    if (view !== this.painted) {
      this.painted = view;
      this.paint(steps);
    }
    const isInFlight = (bar) => bar.step <= step && (bar.end ?? Infinity) > step + 0.5;
    this.totals.textContent = `${number(timeline.bars.filter(isInFlight).length)} in flight`;
    const cursor = timeline.failing.has(step) ? "div.cursor.failing" : "div.cursor";
    this.marks.replaceChildren(
      ...this.rows.map((row, index) =>
        styled(element("span.slot-id", {}, labelOf(row)), {
          top: `${(index + 0.5) * TRACK_PIXELS}px`,
        }),
      ),
      this.box(element(cursor), steps, step, step + 1, 0, this.rows.length),
      ...this.accesses.flatMap((access) => this.accessMark(access, steps)),
    );
  }

  box(made, steps, from, to, row, rowCount = 1) {
    const [left, right] = [from, to].map((at) => clamp(steps.shareOf(at), 0, 1));
    return styled(made, {
      left: percent(left),
      width: percent(right - left),
      top: `${row * TRACK_PIXELS}px`,
      height: `${rowCount * TRACK_PIXELS}px`,
    });
  }

  accessMark({ bar, by, action, step, order }, steps) {
    const [from, to] = bar ? [bar.launch, bar.end ?? Infinity] : [step + 0.4, step + 0.6];
    if (to < steps.first || from > steps.last + 1) return [];
    const row = this.rows.findIndex((each) => (bar ? each.bars.includes(bar) : each.by === by));
    const side = steps.shareOf(from) > 0.15 ? "before" : "after";
    const label = element(`span.${side}`, {}, `${order} ${action}`);
    return [this.box(element("div.access", {}, label), steps, from, to, row)];
  }

  paint(steps) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = contextOf(this.canvas, width, height);
    const x = (at) => clamp(Math.round(steps.shareOf(at ?? Infinity) * width), -1, width + 1);
    this.rows.forEach((row, index) => {
      const top = index * TRACK_PIXELS;
      const kind = row.lane === "forward" ? "request" : "transfer";
      const pattern = context.createPattern(LOOKS[kind].tile, "repeat");
      context.fillStyle = "#eef1f4";
      if (index) context.fillRect(0, top, width, 1);
      for (const bar of row.bars) {
        if (bar.launch > steps.last + 1 || (bar.end ?? Infinity) < steps.first) continue;
        const [launch, start, end] = [bar.launch, bar.start, bar.end].map(x);
        context.fillStyle = "#59636e";
        // Under the bars, since an operation queues while the one before it runs.
        context.fillRect(launch, top + TRACK_PIXELS - 4, start - launch, 1);
        if (start > launch) context.fillRect(launch, top + TRACK_PIXELS - 6, 1, 5);
        if (bar.start === null) continue;
        const wide = Math.max(end - start - 1, LEAST_BAR_PIXELS);
        context.fillStyle = wide > TILE || kind === "request" ? pattern : LOOKS[kind].ink;
        context.fillRect(start, top + 3, wide, 14);
        const middle = start + wide / 2;
        if (wide >= 30)
          paintLabel(context, nameOf(row, bar), middle, top + 10.5, wide, KINDS.indexOf(kind));
      }
    });
  }

  pointAt(event) {
    const { left, top, width } = this.plot.getBoundingClientRect();
    const { steps } = this.player;
    const x = event.clientX - left,
      y = event.clientY - top;
    const at = steps.first + (x / width) * steps.length;
    const reach = (LEAST_BAR_PIXELS * steps.length) / width;
    const row = this.rows[clamp(Math.floor(y / TRACK_PIXELS), 0, this.rows.length - 1)];
    const bar = row.bars.find((each) => each.launch <= at && at <= (each.end ?? Infinity) + reach);
    return { x, y, row, bar, step: steps.at(x / width) };
  }

  hover(event) {
    const { x, y, row, bar } = this.pointAt(event);
    if (!bar) return [];
    const { timeline } = this.player;
    const lines = [
      `${nameOf(row, bar)}, on ${row.stream}`,
      `launched in step ${number(bar.step)}: ${timeline.stepAt(bar.step)?.label ?? "not kept"}`,
      bar.times_ms ? `runs from ${bar.times_ms.map(number).join(" to ")} ms` : "it never started",
      ...bar.words,
    ];
    return [tooltip(lines.join("\n"), x, y, this.plot)];
  }
}

// Several threads may write at once under one name, and their bars then need a row each.
function inRows(track, bars) {
  if (track.lane !== "wire") return [{ ...track, bars }];
  const rows = [];
  for (const bar of bars) {
    const begins = bar.times_ms?.[0] ?? Infinity;
    const row = rows.find((each) => (each.bars.at(-1).times_ms?.[1] ?? 0) <= begins);
    if (row) row.bars.push(bar);
    else rows.push({ ...track, bars: [bar] });
  }
  return rows;
}

// Each server's lanes together, always in one order, and the wire behind the first server's.
function placeOfTrack(servers, { server, lane, title }) {
  const group = Math.max(servers.indexOf(server), 0);
  return group * LANES.length + LANES.indexOf(lane) + (title === "message") / 2;
}

// The two accesses of the race, if there is one, each with its bar if it has one.
// A part of an operation, such as a forward's read of the token table, has no number of its own.
function accessesOf({ findings, tracks, bars }) {
  const race = findings.find((finding) => finding.race)?.race;
  if (!race) return [];
  return ["earlier", "later"].map((order) => {
    const side = race[order];
    const isIts = ({ track, number, step }) =>
      number === (side.number ?? number) &&
      step === side.step &&
      tracks[track].lane === side.lane &&
      tracks[track].stream === side.stream;
    return { ...side, order, bar: bars.find(isIts) };
  });
}
