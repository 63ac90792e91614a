"use strict";
// Shows choices that were made when the page was written. Text is only ever set as text.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const numberOf = (element) => Number(element.dataset.part);
const sliders = all("#controls input");

const FATES = {
  k: "kept",
  r: "removed",
  g: "removed with one of its ends",
  a: "added, for a stage that is gone",
  n: "not present",
};
const ARROW_KEYS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };
const LEAST_SPREAD = 0.2; // values that hardly differ must not look far apart
let selected = null;

function currentStop() {
  return data.stops[sliders.reduce((index, s) => index * (Number(s.max) + 1) + Number(s.value), 0)];
}

function prunedFile(stop) {
  const entries = Object.entries(stop.file).map(([key, { value, pieces }]) => [
    key,
    pieces ? pieces.map((index) => data.pieces[index]) : value,
  ]);
  return JSON.stringify(Object.fromEntries(entries), null, 2) + "\n";
}

function fillTexts(root) {
  for (const box of all("[data-text]", root)) box.textContent = data.texts[box.dataset.text];
}

function drawFigure(figure, stop) {
  const edges = all(".arrow", figure).map((part) => stop.values[numberOf(part)]);
  const sizes = edges.filter((value) => value !== null).map(Math.abs);
  const lowest = Math.min(...sizes);
  const spread = Math.max(...sizes) - lowest;
  const base = sliders.length ? lowest - Math.max(0, LEAST_SPREAD - spread) / 2 : 0;
  const scale = Math.max(LEAST_SPREAD, lowest + spread - base);
  for (const part of all(".part", figure)) {
    const value = stop.values[numberOf(part)];
    const fate = stop.fates[numberOf(part)];
    part.classList.toggle("absent", fate === "n");
    part.classList.toggle("added", fate === "a");
    part.classList.toggle("removed", "rg".includes(fate));
    part.classList.toggle("harmful", value < 0);
    part.style.setProperty("--weight", value === null ? 0.15 : (Math.abs(value) - base) / scale);
    const text = part.querySelector(".value");
    if (text) text.textContent = value?.toFixed(2).replace(/\b0\./, ".") ?? "";
  }
}

function drawTable(body, stop) {
  const rows = [...body.rows];
  for (const row of rows) {
    const value = stop.values[numberOf(row)];
    const fate = stop.fates[numberOf(row)];
    row.classList.toggle("removed", fate !== "k");
    row.style.setProperty("--score", value);
    if (!sliders.length) continue;
    row.querySelector(".value").textContent = value.toFixed(3);
    row.querySelector(".fate").textContent = FATES[fate];
  }
  const rank = (row) => stop.values[numberOf(row)] ?? -2;
  body.append(...rows.sort((a, b) => rank(b) - rank(a) || numberOf(a) - numberOf(b)));
}

function drawControls(stop) {
  for (const slider of sliders) {
    const value = slider.dataset.values.split(" ")[slider.value];
    slider.setAttribute("aria-valuetext", value);
    slider.parentElement.querySelector("output").textContent = value;
  }
  byId("budget").textContent = stop.budget;
  byId("summary").textContent = stop.summary;
  byId("marked").textContent = stop.marked;
  byId("caveat").textContent = stop.caveat;
  const file = prunedFile(stop);
  document.querySelector("#file pre").textContent = file;
  byId("download").href = "data:application/json," + encodeURIComponent(file);
}

function drawVerdict(stop) {
  const verdict = document.querySelector("#panel .verdict");
  if (!verdict) return;
  const value = stop.values[selected];
  const score = value === null ? "" : `Score ${value.toFixed(3)}. `;
  verdict.textContent = `${score}At ${stop.budget} it is ${FATES[stop.fates[selected]]}.`;
}

function draw() {
  const stop = currentStop();
  drawFigure(document.querySelector("figure"), stop);
  for (const body of all(".parts tbody")) drawTable(body, stop);
  if (sliders.length) drawControls(stop);
  drawVerdict(stop);
}

function select(number) {
  selected = number;
  const isOpen = number !== null;
  for (const part of all(".part")) part.classList.toggle("selected", numberOf(part) === number);
  const isNode = isOpen && !document.querySelector("[data-ends].selected");
  for (const edge of all("[data-ends]")) {
    edge.classList.toggle("aside", isNode && !edge.dataset.ends.split(" ").includes(`${number}`));
  }
  byId("panel").replaceChildren(isOpen ? byId(`part-${number}`).content.cloneNode(true) : "");
  byId("details").classList.toggle("open", isOpen);
  byId("details").scrollTop = 0;
  byId("hint").hidden = isOpen;
  byId("close").hidden = !isOpen;
  fillTexts(byId("panel"));
  drawVerdict(currentStop());
}

// A figure or a table is one stop for Tab, and the arrow keys move within it.
function makeNavigable(group) {
  const parts = () => all(".part:not(.arrow)", group);
  const handleOf = (part) => part.querySelector("button") ?? part;
  const makeTabStop = (chosen) => {
    for (const part of parts()) handleOf(part).tabIndex = part === chosen ? 0 : -1;
  };
  makeTabStop(parts()[0]);
  group.addEventListener("click", (event) => {
    const part = event.target.closest(".part");
    if (part) select(numberOf(part));
  });
  group.addEventListener("keydown", (event) => {
    const part = event.target.closest(".part");
    if (!part) return;
    if (event.key in ARROW_KEYS) {
      const shown = parts();
      const next = shown.at((shown.indexOf(part) + ARROW_KEYS[event.key]) % shown.length);
      makeTabStop(next);
      handleOf(next).focus();
    } else if (event.key === "Enter" || event.key === " ") {
      select(numberOf(part));
    } else {
      return;
    }
    event.preventDefault();
  });
}

// A wide drawing scrolls, once shrinking would make it hard to read.
const drawing = document.querySelector("figure > svg");
drawing.style.minWidth = `${0.75 * drawing.viewBox.baseVal.width}px`;
fillTexts(document);
draw();
for (const slider of sliders) slider.addEventListener("input", draw);
all("figure, .parts tbody").forEach(makeNavigable);
byId("close").addEventListener("click", () => select(null));
document.addEventListener("keydown", (event) => event.key === "Escape" && select(null));
