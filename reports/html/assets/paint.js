// How owners look. Each has a pattern of its own, so the picture reads in grey as well.

const TILE = 8;
const LOOKS = {
  free: { words: "free", fill: "#ffffff", ink: "#ffffff", marked: () => false },
  tree: { words: "tree", fill: "#bfe0f7", ink: "#3d8fc7", marked: (x, y) => (x + y) % 8 === 0 },
  locked: {
    words: "tree, locked",
    fill: "#7dbbe6",
    ink: "#0f4f7d",
    marked: (x, y) => (x + y) % 8 === 0 || x === y,
  },
  request: { words: "request", fill: "#f2b03d", ink: "#f2b03d", marked: () => false },
  session: {
    words: "session",
    fill: "#9edcc4",
    ink: "#006b4e",
    marked: (x, y) => x % 4 < 2 && y % 4 < 2 && x < 4 === y < 4,
  },
  group: { words: "alloc group", fill: "#ebcbe0", ink: "#a04a7d", marked: (x) => x % 4 === 0 },
  deferred: {
    words: "deferred free",
    fill: "#e3e6ea",
    ink: "#6e7781",
    marked: (_, y) => y % 4 === 0,
  },
  extra: {
    words: "other holder",
    fill: "#f6f0a0",
    ink: "#857c00",
    marked: (x, y) => x === 0 || y === 0,
  },
  shared: {
    words: "shared by several",
    fill: "#f9d999",
    ink: "#b56a00",
    marked: (x, y) => (x + 8 - y) % 4 === 0,
  },
  pinned: {
    words: "pinned",
    fill: "#dcd0f5",
    ink: "#5a3aa8",
    marked: (x, y) => (x === 3 && y > 0 && y < 6) || (y === 3 && x > 0 && x < 6),
  },
  transfer: {
    words: "in a transfer",
    fill: "#c5ebee",
    ink: "#00707a",
    marked: (x, y) => x === 5 - Math.abs(y - 3),
  },
  twice: {
    words: "owned twice",
    fill: "#d0281b",
    ink: "#ffffff",
    marked: (x, y) => x < 4 === y < 4,
  },
  lost: { words: "lost", fill: "#16191d", ink: "#ff5c4d", marked: (x, y) => (x + 8 - y) % 8 < 2 },
};

for (const look of Object.values(LOOKS)) {
  look.tile = element("canvas", { width: TILE, height: TILE });
  const context = look.tile.getContext("2d");
  for (let x = 0; x < TILE; x++) {
    for (let y = 0; y < TILE; y++) {
      context.fillStyle = look.marked(x, y) ? look.ink : look.fill;
      context.fillRect(x, y, 1, 1);
    }
  }
}

function contextOf(canvas, width, height) {
  const scale = Math.ceil(devicePixelRatio);
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  return Object.assign(context, {
    imageSmoothingEnabled: false,
    font: "11px system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
  });
}

function swatch(kind) {
  const canvas = element("canvas.swatch");
  const context = contextOf(canvas, 20, 12);
  context.fillStyle = context.createPattern(LOOKS[kind].tile, "repeat");
  context.fillRect(0, 0, 20, 12);
  return canvas;
}

// Draw a pool's ids against steps. Gives how many ids share a row.
function paint(canvas, pool, ids, steps) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const context = contextOf(canvas, width, height);
  const idsPerRow = ids.length <= height ? 1 : Math.ceil((2 * ids.length) / height);
  const x = (step) => Math.round(steps.shareOf(step) * width);
  const y = (row) => Math.round(Math.min((row * idsPerRow) / ids.length, 1) * height);
  context.fillStyle = "#eef1f4";
  for (let row = 1; ids.length * 8 <= height && row < ids.length; row++)
    context.fillRect(0, y(row), width, 1);
  for (let step = steps.first + 1; steps.length * 8 <= width && step <= steps.last; step++) {
    context.fillRect(x(step), 0, 1, height);
  }
  const patterns = KINDS.map((kind) => context.createPattern(LOOKS[kind].tile, "repeat"));
  const blocks = pool.blocks(ids, steps, idsPerRow, Math.ceil(steps.length / width));
  for (const block of blocks.sort((a, b) => a.kind - b.kind)) {
    // A fault is drawn last, and large enough to see.
    const least = block.kind >= FIRST_FAULT ? TILE : 1;
    const wide = Math.max(x(block.end) - x(block.from), least);
    const tall = Math.max(y(block.endRow) - y(block.row), least);
    const left = Math.min(x(block.from), width - wide),
      top = Math.min(y(block.row), height - tall);
    const gap = wide > TILE && tall > TILE ? 1 : 0;
    context.fillStyle = patterns[block.kind];
    context.fillRect(left + gap, top + gap, wide - gap, tall - gap);
    if (tall < 13 || wide < 30) continue;
    const words = pool.timeline.holders[block.holder]?.label ?? LOOKS[KINDS[block.kind]].words;
    paintLabel(context, words, left + wide / 2, top + (tall + 1) / 2, wide, block.kind);
  }
  return idsPerRow;
}

function paintLabel(context, words, x, y, room, kind) {
  const width = context.measureText(words).width + 6;
  if (width > room) return;
  context.fillStyle = LOOKS[KINDS[kind]].fill;
  context.fillRect(x - width / 2, y - 6, width, 12);
  context.fillStyle = kind >= FIRST_FAULT ? "#ffffff" : "#1c2128";
  context.fillText(words, x, y);
}
