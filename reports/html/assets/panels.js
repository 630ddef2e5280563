// What stands beside the charts: the step, the chosen slot's life, the requests and the tree.

const MOST_ROWS = 40;
const MOST_INDENT = 12;

// A long table is cut to the rows around `focus` until all are asked for, to keep stepping quick.
function table(headings, items, rowOf, focus = 0) {
  const shown = new Range(0, items.length - 1).around(focus, MOST_ROWS);
  const head = element(
    "thead",
    {},
    element(
      "tr",
      {},
      headings.map((words) => element("th", {}, words)),
    ),
  );
  const body = element("tbody", {}, items.slice(shown.first, shown.last + 1).map(rowOf));
  const onclick = ({ target }) => {
    body.replaceChildren();
    for (const item of items) body.append(rowOf(item));
    target.remove();
  };
  return [
    element("div.rows", {}, element("table", {}, head, body)),
    items.length > MOST_ROWS &&
      element("button.link", { onclick }, `Show all ${number(items.length)} rows`),
  ];
}

const row = (isNow, ...cells) => element(isNow ? "tr.now" : "tr", {}, cells.flat());
const cell = (...children) => element("td", {}, ...children);
const note = (words) => element("p.dim", {}, words);
const siteLine = (site, lead = "") =>
  element("span.site", { title: site }, lead + site.split("/").at(-1));
const panel = (name, title, ...children) =>
  element(`section.${name}`, {}, element("h3", {}, title), ...children);

// For each pool, how many slots each holder of these kinds owns, by the holder's name.
function ownedBy(pools, step, ...kinds) {
  return pools.map((pool) => {
    const owned = new Map();
    for (const [holder, count] of pool.holdings(step)) {
      for (const { kind, name } of holder.members.length ? holder.members : [holder]) {
        if (kinds.includes(kind)) owned.set(name, (owned.get(name) ?? 0) + count);
      }
    }
    return owned;
  });
}

function stepPanel(timeline, step) {
  const { label, time_ms, site, injected, reached } = timeline.stepAt(step);
  const broke = new Set(
    timeline.findings.filter((finding) => finding.step === step).map(({ kind }) => kind),
  );
  return panel(
    broke.size ? "step.failing" : "step",
    [
      `Step ${number(step)}: ${label} `,
      broke.size && element("span.badge.bad", {}, `✕ ${[...broke].join(", ")}`),
    ],
    note(
      [`at ${number(time_ms)} ms`, injected && "injected", ...reached].filter(Boolean).join(", "),
    ),
    siteLine(site),
    broke.has("crash") &&
      note("The engine raised, so the slots are shown as they were before this step."),
  );
}

function racePanel(timeline, goTo) {
  const race = timeline.findings.find((finding) => finding.race)?.race;
  if (!race) return [];
  const rowOf = ({ step, by, action, frames: [frame] }) =>
    row(
      false,
      cell(element("button.link", { onclick: () => goTo(step) }, number(step))),
      cell(
        element("b", {}, `${action} by ${by}`),
        frame && siteLine(`${frame.file}:${frame.line} in ${frame.function}`),
      ),
    );
  const accesses = table(["step", "access"], [race.earlier, race.later], rowOf);
  return [panel("race.failing", "The race", accesses, note(`Missing: ${race.missing}.`))];
}

function lifePanel(timeline, step, chosen, goTo) {
  if (!chosen) return panel("life", "A slot's life", note("Click a slot, or type its id."));
  const { chart, id, life } = chosen;
  const title = `${chart.pool.name} slot ${id}`;
  if (!life.length) return panel("life", title, note("It stays free in every step."));
  const now = life.findLastIndex((entry) => entry.step <= step);
  const rowOf = (entry) =>
    row(
      entry === life[now],
      cell(element("button.link", { onclick: () => goTo(entry.step) }, number(entry.step))),
      cell(
        element(
          "b",
          {},
          entry.before === entry.after
            ? `still ${entry.after.label}`
            : `${entry.before.label} → ${entry.after.label}`,
        ),
        ` in ${timeline.stepAt(entry.step).label}`,
        entry.calls.map(({ action, site }) => siteLine(site, `${action} at `)),
      ),
    );
  return panel("life", title, table(["step", "owner"], life, rowOf, now));
}

function requestsPanel(timeline, step) {
  const { progress, requests } = timeline;
  const pools = timeline.pools.filter((pool) => pool.tier !== "host" || pool.servesRequests);
  const seenAt = new Int32Array(requests.length),
    namedAt = seenAt.slice(),
    sent = seenAt.slice();
  for (let at = 0; at < progress.length && progress.step[at] <= step; at++) {
    const index = progress.request[at];
    seenAt[index] = progress.step[at];
    sent[index] = progress.sent[at];
    if (progress.named[at]) namedAt[index] = progress.step[at];
  }
  const loans = new Map(
    factsAt(timeline.loans, step).map((loan) => [`${loan.pool} ${loan.label}`, loan.slot_count]),
  );
  const slotsOf = (owned, kind, name) =>
    pools.map((pool, index) => {
      const own = owned[index].get(name) ?? 0,
        borrowed = loans.get(`${pool.name} ${kind} ${name}`);
      return borrowed ? `${number(own)}+${number(borrowed)}` : own ? number(own) : "";
    });
  const byRequest = ownedBy(pools, step, "request"),
    bySession = ownedBy(pools, step, "session");
  const last = requests.some((each) => each.options) ? (words) => [words ?? ""] : () => [];
  const lines = requests.flatMap((request, index) => {
    const { name, prompt_tokens, generate, end, end_step, options } = request;
    const holds = byRequest.some((owned) => owned.has(name)),
      ended = end && end_step <= step;
    if (!seenAt[index] && !holds) return [];
    const state = ended
      ? `ended: ${end}`
      : namedAt[index]
        ? timeline.stepAt(namedAt[index]).station
        : "";
    const tokens = `${number(prompt_tokens)} → ${number(sent[index])}/${number(generate)}`;
    const cells = () => [name, state, tokens, ...slotsOf(byRequest, "request", name), ...last(options)];
    return [
      { cells, isNow: seenAt[index] === step, overAt: ended && !holds ? seenAt[index] : step },
    ];
  });
  for (const name of new Set(bySession.flatMap((owned) => [...owned.keys()]))) {
    lines.push({
      cells: () => [name, "session", "", ...slotsOf(bySession, "session", name), ...last("")],
      overAt: step,
    });
  }
  if (!lines.length)
    return panel("requests", "Requests", note("No step has been for a request yet."));
  lines.sort((a, b) => b.overAt - a.overAt);
  const rowOf = ({ cells, isNow }) =>
    row(
      isNow,
      cells().map((words, at) => element(at ? "td.whole" : "td.name", { title: words }, words)),
    );
  const headings = ["", "last", "prompt → sent", ...pools.map((pool) => pool.name), ...last("options")];
  const key = loans.size && note("Slots are counted as its own + borrowed from the tree.");
  return panel("requests", "Requests", table(headings, lines, rowOf), key);
}

// Each node after its parent. A chain may be thousands deep, so this does not recurse.
function inTreeOrder(nodes) {
  const children = new Map();
  for (const node of nodes)
    children.get(node.parent)?.push(node) ?? children.set(node.parent, [node]);
  const ordered = [],
    stack = [{ name: null, level: -1 }];
  while (stack.length) {
    const node = stack.pop();
    ordered.push(node);
    for (const child of (children.get(node.name) ?? []).toReversed())
      stack.push({ ...child, level: node.level + 1 });
    children.delete(node.name);
  }
  return ordered.slice(1);
}

function treePanel(timeline, step, chosen) {
  const nodes = inTreeOrder(factsAt(timeline.nodes, step));
  if (!nodes.length) return panel("tree", "Tree", note("It has no nodes."));
  const owned = ownedBy(timeline.pools, step, "tree", "locked");
  const pools = timeline.pools
    .map((pool, index) => [pool.name, owned[index]])
    .filter(([, each]) => each.size);
  const locks = new Map(
    factsAt(timeline.locks, step).map((lock) => [`${lock.pool} ${lock.node}`, lock.count]),
  );
  const owner = chosen?.life.findLast((entry) => entry.step <= step)?.after;
  const isOwner = (node) =>
    [owner, ...(owner?.members ?? [])].some(
      (each) => ["tree", "locked"].includes(each?.kind) && each.name === node.name,
    );
  const rowOf = (node) =>
    row(
      isOwner(node),
      element(
        "td.node",
        {},
        node.level
          ? `${" ".repeat(Math.min(node.level, MOST_INDENT) - 1)}└ ${node.name}`
          : node.name,
      ),
      cell(`${number(node.token_count)} `, element("span.dim", {}, `(${node.tokens})`)),
      pools.map(([name, each]) => {
        const count = each.get(node.name),
          lockCount = locks.get(`${name} ${node.name}`);
        return element(
          "td.whole",
          {},
          count ? number(count) : "–",
          lockCount && ` (lock ${lockCount})`,
        );
      }),
    );
  const headings = ["node", "tokens", ...pools.map(([name]) => name)];
  return panel("tree", "Tree", table(headings, nodes, rowOf, nodes.findIndex(isOwner)));
}
