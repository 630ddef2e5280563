// A timeline's state (the step, the steps in view, the chosen slot), and its buttons and keys.

const HELP = [
  ["← →", "step (Shift: 10)"],
  ["Home End", "first, last"],
  ["F", "the finding"],
  ["↑ ↓", "slot"],
  ["[ ]", "the slot's changes"],
  ["+ - 0", "zoom, or drag a box"],
];
const STATION_PIXELS = 42;

// A page may hold several timelines. Keys go to the one that was last opened or touched.
let active = null;

class Player {
  constructor(root, timeline) {
    Object.assign(this, { root, timeline, steps: timeline.range, chosen: null });
    this.finding = timeline.findings.find((finding) => timeline.range.has(finding.step));
    const main =
      timeline.pools.find((pool) => pool.name === this.finding?.pool) ?? timeline.pools[0];
    // Two servers' pools of the main kind face each other across the wire.
    const kind = main?.name.split(" ").at(-1);
    const facing = timeline.servers.flatMap((server) =>
      timeline.pools.filter((pool) => pool.name === `${server} ${kind}`),
    );
    const grouped = timeline.servers.flatMap((server) =>
      timeline.pools.filter((pool) => pool.name.startsWith(`${server} `)),
    );
    const pools = [...new Set([...facing, main, ...grouped, ...timeline.pools])].filter(Boolean);
    this.charts = pools.map((pool) => new Chart(this, pool, [main, ...facing].includes(pool)));
    const above = facing.length > 1 ? 1 : 0;
    this.lanes = timeline.bars.length ? new LaneChart(this) : null;
    this.axis = element("div.axis");
    this.panels = element("div.panels");
    const help = HELP.map(([keys, words]) =>
      element("span", {}, element("kbd", {}, keys), ` ${words}`),
    );
    const charts = element(
      "div",
      {},
      this.legend(),
      this.axis,
      this.charts.slice(0, above).map((chart) => chart.root),
      this.lanes?.root,
      this.charts.slice(above).map((chart) => chart.root),
      element("p.help.dim", {}, help),
    );
    root.replaceChildren(this.controls(), element("div.stage", {}, charts, this.panels));
    if (timeline.first_step > 1)
      root.prepend(
        note(
          `This run is too long to keep whole, so it begins at step ${number(timeline.first_step)}.`,
        ),
      );
    for (const name of ["pointerdown", "focusin"])
      root.addEventListener(name, () => (active = this));
    this.step = timeline.range.first;
    this.toFinding();
    new ResizeObserver(() => this.show()).observe(this.axis);
  }

  controls() {
    const { range } = this.timeline;
    const input = (type, ariaLabel) =>
      element("input", { type, ariaLabel, min: range.first, max: range.last });
    const [slider, box] = (this.inputs = [input("range", "Step"), input("number", "Step number")]);
    slider.oninput = box.onchange = ({ target }) =>
      this.goTo(Math.round(target.valueAsNumber) || this.step);
    return element(
      "div.controls",
      {},
      button("|◀", "First step", () => this.goTo(range.first)),
      button("◀", "Previous step", () => this.goTo(this.step - 1)),
      button("▶", "Next step", () => this.goTo(this.step + 1)),
      button("▶|", "Last step", () => this.goTo(range.last)),
      slider,
      element("label", {}, "step ", box, ` of ${number(range.last)}`),
      this.finding &&
        button("✕ Finding", "Go to the finding, close up", () => this.toFinding({ close: true })),
      button("+", "Zoom in", () => this.zoom(1 / 3)),
      button("−", "Zoom out", () => this.zoom(3)),
      button("All", "Show the whole run", () => this.zoomOutFully()),
    );
  }

  legend() {
    const present = new Set(this.timeline.holders.map((holder) => holder.kind));
    const entries = KINDS.filter((kind) => present.has(kind)).map((kind) => [
      swatch(kind),
      LOOKS[kind].words,
    ]);
    if (this.finding) entries.push([element("b.failing", {}, "✕"), " failing step"]);
    if (this.timeline.pools.some((pool) => pool.writes.length))
      entries.push([element("span.swatch.written"), "a write between the servers is in flight"]);
    if (this.charts.some(({ pool }) => pool.atFault.length))
      entries.push([element("b.failing", {}, "◀"), " the finding's slots"]);
    return element(
      "div.legend",
      {},
      entries.map((entry) => element("span", {}, entry)),
    );
  }

  goTo(step) {
    this.step = this.timeline.range.clamp(step);
    if (!this.steps.has(this.step))
      this.steps = this.timeline.range.around(this.step, this.steps.length);
    this.show();
  }

  choose(chart, wanted, step = this.step) {
    const id = chart.pool.ids.clamp(wanted);
    this.chosen = { chart, id, life: chart.pool.life(id) };
    if (!chart.ids.has(id)) chart.ids = chart.pool.ids.around(id, chart.ids.length);
    this.goTo(step);
  }

  // Choose a slot, and come near enough to tell it from its neighbours.
  find(chart, id, step = this.step) {
    if (chart.ids.length > FEW_IDS) chart.ids = chart.pool.ids.around(id, CLOSE_UP.ids);
    this.choose(chart, id, step);
  }

  toFinding({ close = false } = {}) {
    // Syncs do not stop a run, so several steps may fail. Each call goes on to the next.
    const later = [...this.timeline.failing].filter((each) => close && each > this.step);
    const step = later.length ? Math.min(...later) : (this.finding?.step ?? this.step);
    const chart = this.charts.find((each) => each.pool.atFault.length);
    if (close) this.steps = this.timeline.range.around(step, CLOSE_UP.steps);
    if (!chart) this.goTo(step);
    else if (close) this.find(chart, chart.pool.atFault[0].first, step);
    else this.choose(chart, chart.pool.atFault[0].first, step);
  }

  zoom(factor) {
    this.steps = this.timeline.range.around(this.step, Math.max(this.steps.length * factor, 4));
    const { chart, id } = this.chosen ?? {};
    if (chart && (factor > 1 || chart.ids.length > FEW_IDS)) {
      chart.ids = chart.pool.ids.around(id, Math.max(chart.ids.length * factor, CLOSE_UP.ids));
    }
    this.show();
  }

  zoomTo(chart, steps, ids) {
    chart.ids = ids;
    this.steps = steps;
    this.goTo(steps.clamp(this.step));
  }

  zoomOutFully() {
    for (const chart of this.charts) chart.ids = chart.home;
    this.steps = this.timeline.range;
    this.show();
  }

  // What a key does, if anything. Those that also scroll a page act only with the focus in here.
  actionFor({ key, shiftKey, target }) {
    const { step, chosen, timeline } = this;
    const stride = shiftKey ? 10 : 1;
    const changes = chosen?.life.map((entry) => entry.step) ?? [];
    const anywhere = {
      ArrowLeft: () => this.goTo(step - stride),
      ArrowRight: () => this.goTo(step + stride),
      "[": () => this.goTo(changes.findLast((each) => each < step) ?? step),
      "]": () => this.goTo(changes.find((each) => each > step) ?? step),
      f: () => this.toFinding({ close: true }),
      "+": () => this.zoom(1 / 3),
      "=": () => this.zoom(1 / 3),
      "-": () => this.zoom(3),
      0: () => this.zoomOutFully(),
    };
    const chart =
      this.charts.find((each) => each.plot === target) ?? chosen?.chart ?? this.charts[0];
    const move = (by) =>
      chart && this.choose(chart, chosen?.chart === chart ? chosen.id + by : chart.ids.first);
    const focused = {
      Home: () => this.goTo(timeline.range.first),
      End: () => this.goTo(timeline.range.last),
      ArrowUp: () => move(-stride),
      ArrowDown: () => move(stride),
    };
    return anywhere[key === "F" ? "f" : key] ?? (this.root.contains(target) ? focused[key] : null);
  }

  show() {
    const { timeline, step, chosen, panels } = this;
    if (!this.axis.clientWidth) return;
    for (const input of this.inputs) input.value = step;
    for (const chart of this.charts) chart.show(this);
    this.lanes?.show(this);
    this.axis.replaceChildren(...this.ticks());
    panels.replaceChildren(
      stepPanel(timeline, step),
      ...racePanel(timeline, (to) => this.goTo(to)),
      lifePanel(timeline, step, chosen, (to) => {
        chosen.chart.plot.focus({ preventScroll: true });
        this.goTo(to);
      }),
      requestsPanel(timeline, step),
      treePanel(timeline, step, chosen),
    );
    for (const rows of panels.querySelectorAll(".life .rows, .tree .rows")) {
      const now = rows.querySelector(".now");
      if (now) rows.scrollTop = now.offsetTop + now.offsetHeight / 2 - rows.clientHeight / 2;
    }
  }

  ticks() {
    const { steps, timeline } = this;
    const width = this.axis.clientWidth,
      hasRoom = steps.length * STATION_PIXELS <= width;
    const failing = [...timeline.failing].filter(steps.has);
    const isClear = (step, others) =>
      others.every((each) => (Math.abs(each - step) * width) / steps.length >= (hasRoom ? 1 : 50));
    const tick = (step, name, mark, named) =>
      styled(
        element(
          name,
          {},
          `${mark}${number(step)}${named ? `\n${timeline.stepAt(step).station}` : ""}`,
        ),
        { left: percent(steps.shareOf(step + 0.5)) },
      );
    return [
      ...steps
        .ticks(hasRoom ? steps.length : width / 60)
        .filter((step) => isClear(step, failing))
        .map((step) => tick(step, "span", "", hasRoom)),
      ...failing
        .filter((step, index) => isClear(step, failing.slice(0, index)))
        .map((step) => tick(step, "span.failing", "✕ ", true)),
    ];
  }
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.target.type === "number") return;
  if (event.altKey && event.key.startsWith("Arrow")) return;
  const action = active?.root.checkVisibility() && active.actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

// A timeline in a closed fold is decoded only once that is opened.
for (const root of document.querySelectorAll("[data-timeline]")) {
  const fold = root.closest("details");
  let started = null;
  const open = async () => {
    if (fold && !fold.open) return;
    try {
      started ??= readTimeline(root.dataset.timeline).then(
        (timeline) => new Player(root, timeline),
      );
      active = await started;
    } catch (error) {
      root.replaceChildren(note(`This browser cannot draw the timeline: ${error}`));
      throw error;
    }
  };
  fold?.addEventListener("toggle", open);
  open();
}
