"use strict";
// Sorts, filters and groups the cards, keeps the marks, and exports them for `unpatch teach`.
const $ = (id) => document.getElementById(id);
const grid = $("cards");
const pageSize = Number(grid.dataset.page);
const cards = [...grid.children, ...$("later").content.children].map((element) => ({
  element,
  key: element.dataset.place,
  place: JSON.parse(element.dataset.place),
  score: Number(element.dataset.score),
  group: element.dataset.group,
}));
const area = ({ place: { box } }) => (box[2] - box[0]) * (box[3] - box[1]);
const names = new Intl.Collator(undefined, { numeric: true });
const orders = {
  most: (a, b) => b.score - a.score,
  least: (a, b) => a.score - b.score,
  name: (a, b) => names.compare(a.place.source, b.place.source) || (a.place.frame ?? 0) - (b.place.frame ?? 0),
  size: (a, b) => area(b) - area(a),
};
const storageKey = `unpatch marks ${location.pathname}`;
const marks = new Map(stored());
const opened = new Set(); // groups whose cards are shown one by one
const undoing = [];
let entries = []; // Each is the cards that one card on the page stands for, itself first.
let current = 0;

function stored() {
  try {
    return JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return []; // Browsers may refuse storage to a local file.
  }
}

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...marks]));
  } catch {
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

const markOf = (card) => marks.get(card.key) ?? "unmarked";

function arrange() {
  const text = $("search").value.toLowerCase();
  const wanted = (card) =>
    card.place.source.toLowerCase().includes(text) && ["all", markOf(card)].includes($("show").value);
  const groups = new Map();
  for (const card of cards.filter(wanted).sort(orders[$("order").value])) {
    const key = $("grouped").checked && !opened.has(card.group) ? `${card.group} ${markOf(card)}` : card;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(card);
  }
  entries = [...groups.values()];
  grid.replaceChildren();
  showUpTo(pageSize);
  select(0, false);
  count();
}

function showUpTo(end) {
  for (const entry of entries.slice(grid.children.length, end)) {
    const more = entry[0].element.querySelector(".more");
    more.hidden = entry.length === 1;
    more.textContent = `${(entry.length - 1).toLocaleString("en")} more like it`;
    paint(entry[0]);
    grid.append(entry[0].element);
  }
  nearTheEnd.disconnect();
  nearTheEnd.observe($("end"));
}

function paint(card) {
  card.element.dataset.mark = markOf(card);
  for (const button of card.element.querySelectorAll("[value]")) {
    button.setAttribute("aria-pressed", button.value === markOf(card));
  }
}

function select(index, scroll = true) {
  current = Math.max(0, Math.min(index, entries.length - 1));
  if (current >= grid.children.length) showUpTo(current + pageSize);
  for (const card of cards) card.element.classList.toggle("current", card === entries[current]?.[0]);
  if (scroll) entries[current]?.[0].element.scrollIntoView({ block: "nearest" });
}

function count() {
  const marked = (mark) => cards.filter((card) => markOf(card) === mark).length;
  const shown = entries.reduce((sum, entry) => sum + entry.length, 0);
  $("count").textContent =
    `${shown} of ${cards.length} shown · ${marked("patch")} marked patch, ${marked("harmless")} harmless`;
  $("export").disabled = marked("unmarked") === cards.length;
}

function apply(changes) {
  for (const [card, mark] of changes) {
    if (mark === "unmarked") marks.delete(card.key);
    else marks.set(card.key, mark);
    paint(card);
  }
  store();
  count();
}

function markCurrent(mark) {
  const entry = entries[current] ?? [];
  undoing.push({ first: entry[0], changes: entry.map((card) => [card, markOf(card)]) });
  apply(entry.map((card) => [card, mark]));
}

function undo() {
  const last = undoing.pop();
  if (!last) return;
  apply(last.changes);
  select(entries.findIndex(([first]) => first === last.first));
}

function openCurrent() {
  const [index, first] = [current, entries[current]?.[0]];
  opened.add(first?.group);
  arrange();
  select(index);
}

function exportMarks() {
  const marked = cards.filter((card) => marks.has(card.key)).map((card) => ({ ...card.place, mark: markOf(card) }));
  const content = JSON.stringify({ format_version: Number(grid.dataset.version), marks: marked });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  link.download = "marks.json";
  link.click();
}

const columns = () => getComputedStyle(grid).gridTemplateColumns.split(" ").length;
const markAndGoOn = (mark) => () => {
  markCurrent(mark);
  select(current + 1);
};
const keys = {
  p: markAndGoOn("patch"),
  h: markAndGoOn("harmless"),
  u: () => markCurrent("unmarked"),
  z: undo,
  o: openCurrent,
  arrowright: () => select(current + 1),
  arrowleft: () => select(current - 1),
  arrowdown: () => select(current + columns()),
  arrowup: () => select(current - columns()),
};

document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  event.preventDefault();
  action();
});
grid.addEventListener("click", ({ target }) => {
  const figure = target.closest("figure");
  if (!figure) return;
  select([...grid.children].indexOf(figure), false);
  if (target.matches(".more")) openCurrent();
  if (target.value) markCurrent(figure.dataset.mark === target.value ? "unmarked" : target.value);
});
$("tools").addEventListener("input", ({ target }) => {
  opened.clear();
  arrange();
  if (target.matches("select")) target.blur(); // So that the keys mark again.
});
$("export").addEventListener("click", exportMarks);
const nearTheEnd = new IntersectionObserver(
  ([{ isIntersecting }]) => {
    if (isIntersecting && grid.children.length < entries.length) showUpTo(grid.children.length + pageSize);
  },
  { rootMargin: "1500px" },
);
document.body.classList.add("reviewing");
arrange();
