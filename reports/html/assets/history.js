// Decode a timeline (sim/timeline/records.py), and answer questions about any of its steps.

const KINDS = [
  "free",
  "tree",
  "locked",
  "request",
  "session",
  "group",
  "deferred",
  "extra",
  "shared",
  "pinned",
  "transfer",
  "twice",
  "lost",
];
const FIRST_FAULT = KINDS.indexOf("twice");

function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function readTable(packed, names) {
  const cells = new Int32Array(await inflate(packed).arrayBuffer());
  const length = cells.length / names.length;
  const table = { length };
  names.forEach((name, index) => {
    const column = cells.subarray(index * length, (index + 1) * length);
    for (let row = 1; row < length; row++) column[row] += column[row - 1];
    table[name] = column;
  });
  return table;
}

async function readTimeline(encoded) {
  const timeline = await inflate(encoded).json();
  timeline.range = new Range(timeline.first_step, timeline.first_step + timeline.steps.length - 1);
  timeline.stepAt = (step) => timeline.steps[step - timeline.first_step];
  timeline.failing = new Set(timeline.findings.map((finding) => finding.step));
  timeline.progress = await readTable(timeline.progress, ["step", "request", "sent", "named"]);
  timeline.pools = await Promise.all(
    timeline.pools.map(
      async (pool) =>
        new Pool(
          timeline,
          pool,
          await readTable(pool.changes, ["step", "first", "count", "before", "after"]),
          await readTable(pool.calls, ["step", "first", "count", "call"]),
        ),
    ),
  );
  return timeline;
}

function factsAt(spans, step) {
  return spans.filter((span) => span.first <= step && step <= span.last).map((span) => span.fact);
}

// Nothing here is as large as slots times steps: each answer is one pass over the changes.
class Pool {
  constructor(timeline, { name, size, first_id, tier }, changes, calls) {
    Object.assign(this, {
      timeline,
      name,
      tier,
      changes,
      calls,
      ids: new Range(first_id, first_id + size - 1),
    });
    for (const table of [changes, calls])
      table.first.set(table.first.map((slot) => slot + first_id));
    this.kinds = Uint8Array.from(timeline.holders, (holder) => KINDS.indexOf(holder.kind));
    const named = timeline.findings
      .filter((finding) => finding.pool === name)
      .flatMap((finding) =>
        finding.ids.map(([first, count]) => new Range(first, first + count - 1)),
      );
    this.atFault = named.filter(this.ids.meets);
    this.foreign = named.filter((ids) => !this.ids.meets(ids));
    this.servesRequests = changes.after.some((index) => {
      const holder = timeline.holders[index];
      return [holder, ...holder.members].some(({ kind }) => kind === "request" || kind === "session");
    });
    this.writes = timeline.bars.filter((bar) => bar.touched.some(({ pool }) => pool === name));
    this.held = new Int32Array(timeline.holders.length);
    this.held[0] = size;
    this.applied = 0;
  }

  // The ids that were ever anything but free.
  used() {
    const { first, count, after, length } = this.changes;
    let low = Infinity,
      high = -Infinity;
    for (let row = 0; row < length; row++) {
      if (!this.kinds[after[row]]) continue;
      low = Math.min(low, first[row]);
      high = Math.max(high, first[row] + count[row] - 1);
    }
    return low <= high ? new Range(low, high) : this.ids;
  }

  // Pairs of a holder and how many slots it owns after `step`.
  holdings(step) {
    const { changes, held } = this;
    const apply = (row, sign) => {
      held[changes.before[row]] -= sign * changes.count[row];
      held[changes.after[row]] += sign * changes.count[row];
    };
    while (this.applied < changes.length && changes.step[this.applied] <= step)
      apply(this.applied++, 1);
    while (this.applied > 0 && changes.step[this.applied - 1] > step) apply(--this.applied, -1);
    return this.timeline.holders.flatMap((holder, index) =>
      held[index] ? [[holder, held[index]]] : [],
    );
  }

  // One entry for each step in which the slot changed hands, or was allocated or freed.
  life(id) {
    const { changes, calls, timeline } = this;
    const entries = new Map();
    const entryAt = (step) => entries.get(step) ?? entries.set(step, { step, calls: [] }).get(step);
    for (const row of rowsWith(changes, id))
      entryAt(changes.step[row]).after = timeline.holders[changes.after[row]];
    for (const row of rowsWith(calls, id))
      entryAt(calls.step[row]).calls.push(timeline.calls[calls.call[row]]);
    let before = timeline.holders[0];
    return [...entries.values()]
      .sort((a, b) => a.step - b.step)
      .map((entry) => {
        const whole = { before, after: before, ...entry };
        before = whole.after;
        return whole;
      });
  }

  ownerAt(id, step) {
    return this.life(id).findLast((entry) => entry.step <= step)?.after ?? this.timeline.holders[0];
  }

  // Rectangles of one owner, for a picture whose cells are `idsPerRow` by `stepsPerColumn`.
  blocks(ids, steps, idsPerRow, stepsPerColumn) {
    const { changes, kinds } = this;
    const rowCount = Math.ceil(ids.length / idsPerRow);
    const tallies = Array.from({ length: rowCount }, () => new Int32Array(KINDS.length));
    // For each row and kind: the one holder of all such slots, or -1 for several.
    const holders = tallies.map((tally) => tally.slice());
    const bars = tallies.map(() => []);
    const touched = new Uint8Array(rowCount);
    for (let from = steps.first, index = 0; from <= steps.last; from += stepsPerColumn) {
      const to = Math.min(from + stepsPerColumn - 1, steps.last);
      for (; index < changes.length && changes.step[index] <= to; index++) {
        const after = changes.after[index],
          kind = kinds[after];
        const end = Math.min(changes.first[index] + changes.count[index] - ids.first, ids.length);
        for (let at = Math.max(changes.first[index] - ids.first, 0); at < end;) {
          const row = Math.floor(at / idsPerRow);
          const count = Math.min(end, (row + 1) * idsPerRow) - at;
          tallies[row][kinds[changes.before[index]]] -= count;
          holders[row][kind] = !tallies[row][kind] || holders[row][kind] === after ? after : -1;
          tallies[row][kind] += count;
          touched[row] = 1;
          at += count;
        }
      }
      for (let row = 0; row < rowCount; row++) {
        if (!touched[row]) continue;
        const kind = kindOfRow(tallies[row]);
        extend(bars[row], from, kind, holders[row][kind]);
      }
      touched.fill(0);
    }
    return stacked(bars, steps.last + 1);
  }
}

function rowsWith({ first, count, length }, id) {
  const rows = [];
  for (let row = 0; row < length; row++) {
    if (first[row] <= id && id < first[row] + count[row]) rows.push(row);
  }
  return rows;
}

// One lost slot among thousands must show, and so must one that is in use among free ones.
function kindOfRow(tally) {
  let most = 0;
  for (let kind = 1; kind < KINDS.length; kind++) {
    if (tally[kind] > (most && kind < FIRST_FAULT ? tally[most] : 0)) most = kind;
  }
  return most;
}

function extend(bars, from, kind, holder) {
  const last = bars.at(-1);
  if (last?.kind !== kind || last.holder !== holder) bars.push({ from, kind, holder });
}

// Join the like bars of neighbouring rows, so that a request's pages get one outline and label.
function stacked(bars, endStep) {
  const blocks = [];
  let above = new Map();
  bars.forEach((rowBars, row) => {
    const here = new Map();
    rowBars.forEach(({ from, kind, holder }, index) => {
      if (!kind) return;
      const end = rowBars[index + 1]?.from ?? endStep;
      let block = above.get(from);
      if (block?.end !== end || block.kind !== kind || block.holder !== holder) {
        blocks.push((block = { from, end, kind, holder, row }));
      }
      block.endRow = row + 1;
      here.set(from, block);
    });
    above = here;
  });
  return blocks;
}
