// Small helpers. A string only ever becomes a text node, so users' text stays text.

function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function button(words, title, onclick) {
  return element("button", { type: "button", title, ariaLabel: title, onclick }, words);
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

const number = new Intl.NumberFormat("en-US").format;
const percent = (share) => `${100 * share}%`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// Steps or slots from `first` to `last`, both included.
class Range {
  constructor(first, last) {
    this.first = Math.min(first, last);
    this.last = Math.max(first, last);
    this.length = this.last - this.first + 1;
  }

  has = (value) => this.first <= value && value <= this.last;
  meets = (other) => this.first <= other.last && other.first <= this.last;
  clamp = (value) => clamp(value, this.first, this.last);
  shareOf = (value) => (value - this.first) / this.length;
  at = (share) => this.clamp(this.first + Math.floor(share * this.length));

  // The part of this range that is `length` long, and centred on `middle` where it can be.
  around(middle, length) {
    const kept = clamp(Math.round(length), 1, this.length);
    const first = clamp(middle - Math.floor(kept / 2), this.first, this.last - kept + 1);
    return new Range(first, first + kept - 1);
  }

  // Round values to label, at most `most` of them.
  ticks(most) {
    let gap = 1;
    for (let turn = 0; this.length / gap > most; turn++) gap *= [2, 2.5, 2][turn % 3];
    const first = Math.ceil(this.first / gap) * gap;
    const length = Math.floor((this.last - first) / gap) + 1;
    return Array.from({ length }, (_, index) => first + index * gap);
  }
}
