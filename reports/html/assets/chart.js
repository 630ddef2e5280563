// One pool's chart: its heading, its picture, the marks over that, and what the mouse does there.

const DRAG_PIXELS = 6;
const FEW_IDS = 32;
const MOST_WRITES = 200;
const CLOSE_UP = { steps: 16, ids: 12 };

class Chart {
  constructor(player, pool, isMain) {
    Object.assign(this, { player, pool });
    this.home = this.ids = pool.ids.length <= CLOSE_UP.ids ? pool.ids : pool.used();
    this.totals = element("span.totals");
    this.scale = element("span.dim");
    this.finder = element("input", { type: "number", min: pool.ids.first, max: pool.ids.last });
    this.finder.onchange = () =>
      this.finder.value && player.find(this, Math.round(this.finder.valueAsNumber));
    this.canvas = element("canvas", { role: "img", ariaLabel: `${pool.name} slots against steps` });
    this.marks = element("div.marks");
    this.pointer = element("div.marks");
    this.plot = element("div.plot", { tabIndex: 0 }, this.canvas, this.marks, this.pointer);
    this.plot.style.height = `${isMain ? clamp(this.home.length * 24, 160, 260) : clamp(this.home.length * 18, 36, 160)}px`;
    const finder = element("label", {}, "slot ", this.finder);
    const head = element(
      "div.pool-head",
      {},
      element("b", {}, pool.name),
      pool.tier === "host" && element("span.dim.tier", {}, "on the host"),
      this.totals,
      this.scale,
      finder,
    );
    this.root = element("div.pool", {}, head, this.plot);
    this.root.dataset.pool = pool.name;
    this.listen();
  }

  // Painting is a pass over the whole run, so stepping moves only the marks.
  show({ step, steps, chosen }) {
    const { pool, ids, canvas } = this;
    const view = [ids.first, ids.last, steps.first, steps.last, canvas.clientWidth].join();
    if (view !== this.painted) {
      this.painted = view;
      this.idsPerRow = paint(canvas, pool, ids, steps);
    }
    const part = ids.length < pool.ids.length ? `showing ${ids.first}–${ids.last}` : "";
    this.scale.textContent = [part, this.idsPerRow > 1 && `${number(this.idsPerRow)} to a row`]
      .filter(Boolean)
      .join(", ");
    this.totals.textContent = this.sum(step);
    const id = chosen?.chart === this ? chosen.id : null;
    this.finder.value = id ?? "";
    const failing = [...pool.timeline.failing].filter(steps.has);
    this.marks.replaceChildren(
      ...this.labels(),
      ...this.writes(steps),
      ...failing
        .filter((each) => each !== step)
        .map((each) => this.box("div.failing-step", new Range(each, each), ids)),
      this.box(
        failing.includes(step) ? "div.cursor.failing" : "div.cursor",
        new Range(step, step),
        ids,
      ),
      ...(id !== null && ids.has(id) ? [this.box("div.chosen", steps, new Range(id, id))] : []),
    );
  }

  sum(step) {
    const totals = { free: 0, tree: 0, live: 0 };
    for (const [{ term }, count] of this.pool.holdings(step)) {
      totals[term] = (totals[term] ?? 0) + count;
    }
    const terms = Object.entries(totals).map(([term, count]) => `${number(count)} ${term}`);
    const { ids, foreign, timeline } = this.pool;
    const outside =
      foreign.length && step === timeline.range.last
        ? `, and id ${foreign[0].first} from outside the pool`
        : "";
    return `${number(ids.length)} = ${terms.join(" + ")}${outside}`;
  }

  labels() {
    const { ids } = this;
    const at = (name, words, id) =>
      styled(element(name, {}, words), { top: percent(ids.shareOf(id + 0.5)) });
    const faults = this.pool.atFault.filter(ids.meets);
    const middles = faults.map((run) => (ids.clamp(run.first) + ids.clamp(run.last)) / 2);
    const apart = new Map(middles.map((id) => [Math.round(ids.shareOf(id) * 40), id]));
    return [
      ...ids
        .ticks(this.plot.clientHeight / (ids.length <= FEW_IDS ? 14 : 24))
        .map((id) => at("span.slot-id", `${id}`, id)),
      ...[...apart.values()].map((id) => at("span.at-fault", "◀", id)),
    ];
  }

  // A frame around the slots that a write between servers reads or fills, while it is in flight.
  writes(steps) {
    const frames = [];
    for (const { launch, end, touched } of this.pool.writes) {
      const [from, to] = [launch, end ?? Infinity].map((at) => clamp(steps.shareOf(at), 0, 1));
      for (const { pool, first_id, count } of from < to ? touched : []) {
        const run = new Range(first_id, first_id + count - 1);
        if (pool !== this.pool.name || !this.ids.meets(run)) continue;
        const shown = new Range(this.ids.clamp(run.first), this.ids.clamp(run.last));
        const place = { left: percent(from), width: percent(to - from) };
        frames.push(styled(this.box("div.written", steps, shown), place));
      }
      if (frames.length > MOST_WRITES) return [];
    }
    return frames;
  }

  box(name, steps, ids) {
    const shown = this.player.steps;
    return styled(element(name), {
      left: percent(shown.shareOf(steps.first)),
      width: percent(steps.length / shown.length),
      top: percent(this.ids.shareOf(ids.first)),
      height: percent(ids.length / this.ids.length),
    });
  }

  pointAt(event) {
    const { left, top, width, height } = this.plot.getBoundingClientRect();
    const x = event.clientX - left,
      y = event.clientY - top;
    let id = this.ids.at(y / height);
    if (this.idsPerRow > 1) {
      // Among many slots to a pixel, the one that is wanted is the one at fault.
      const reach = 2 * this.idsPerRow;
      const near = this.pool.atFault.find(
        (run) => run.first - reach <= id && id <= run.last + reach,
      );
      id = this.ids.clamp(near?.clamp(id) ?? id);
    }
    return { x, y, id, step: this.player.steps.at(x / width) };
  }

  listen() {
    const { plot, player, pointer } = this;
    let start = null;
    const dragTo = (end) => {
      const [wide, tall] = ["x", "y"].map(
        (axis) => start && Math.abs(end[axis] - start[axis]) > DRAG_PIXELS,
      );
      if (!wide && !tall) return null;
      return [
        wide ? new Range(start.step, end.step) : player.steps,
        tall ? new Range(start.id, end.id) : this.ids,
      ];
    };
    plot.onpointerdown = (event) => {
      if (event.button) return;
      start = this.pointAt(event);
      plot.setPointerCapture(event.pointerId);
    };
    plot.onpointermove = (event) => {
      const point = this.pointAt(event),
        drag = dragTo(point);
      pointer.replaceChildren(drag ? this.box("div.band", ...drag) : this.hover(point));
    };
    plot.onpointerup = (event) => {
      const drag = dragTo(this.pointAt(event));
      if (drag) player.zoomTo(this, ...drag);
      else if (start) player.choose(this, start.id, start.step);
      plot.onpointercancel();
    };
    plot.onpointercancel = plot.onpointerleave = () => {
      start = null;
      pointer.replaceChildren();
    };
    plot.ondblclick = () => player.zoomOutFully();
  }

  hover({ x, y, id, step }) {
    const { pool } = this;
    const words = `slot ${id}: ${pool.ownerAt(id, step).label}\nstep ${number(step)}: ${pool.timeline.stepAt(step).label}`;
    return tooltip(words, x, y, this.plot);
  }
}

function tooltip(words, x, y, plot) {
  const shift = x > plot.clientWidth / 2 ? "calc(-100% - 12px)" : "12px";
  return styled(element("div.hover", {}, words), {
    left: `${x}px`,
    top: `${y}px`,
    translate: `${shift} 14px`,
  });
}
