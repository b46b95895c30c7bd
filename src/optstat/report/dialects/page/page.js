"use strict";
// Each table keeps its rows as data and draws only those in view, so its size hardly matters.
const CATEGORIES = {{ categories | tojson }};
const STEP = Number(document.body.dataset.rows);
const SCALES = { "µs": 1e3, ms: 1e6, s: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
const textOf = (cell) => (typeof cell === "string" ? cell : cell.bar ? "" : (cell[2] ?? cell[0]));

function numberOf(cell) {
  const parts = /([-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?) ?(\S*)/.exec(textOf(cell));
  return parts ? Number(parts[1].replaceAll(",", "")) * (Object.hasOwn(SCALES, parts[2]) ? SCALES[parts[2]] : 1) : null;
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function drawn(cell) {
  if (typeof cell === "string") return cell;
  if (!cell.bar) return Object.assign(element("span", cell[1], cell[0]), cell[2] && { title: cell[2] });
  const bar = element("span", "bar", "");
  cell.bar.forEach((count, place) => {
    if (!count) return;
    const part = bar.appendChild(element("i", `c${place}`, CATEGORIES[place][0].toUpperCase()));
    part.style.flexGrow = count;
    part.title = `${CATEGORIES[place]}: ${count}`;
  });
  return bar;
}

function liveTable(grid) {
  const headers = [...grid.querySelectorAll("th")];
  const [count, more] = grid.querySelector(".count").children;
  const rows = JSON.parse(grid.querySelector("script").textContent).map((cells) => ({ cells }));
  let words = [];
  let limit = STEP;

  function draw() {
    const matches = (row) => {
      row.text ??= row.cells.map(textOf).join(" ").toLowerCase();
      return words.every((word) => row.text.includes(word));
    };
    const found = words.length ? rows.filter(matches) : rows;
    const body = document.createElement("tbody");
    for (const { cells } of found.slice(0, limit)) {
      const line = body.insertRow();
      cells.forEach((cell, place) => line.appendChild(element("td", headers[place].className, "")).append(drawn(cell)));
    }
    grid.querySelector("tbody").replaceWith(body);
    more.hidden = found.length <= limit;
    const [shown, total] = [body.rows.length, found.length].map((number) => number.toLocaleString("en"));
    count.textContent = words.length ? `${shown} of ${total} matching rows` : more.hidden ? "" : `${shown} of ${total} rows`;
  }

  headers.forEach((header, place) => header.addEventListener("click", () => {
    const isNumber = header.className === "number";
    const sign = header.ariaSort ? (header.ariaSort === "ascending" ? -1 : 1) : isNumber ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    for (const row of rows) row.key = isNumber ? numberOf(row.cells[place]) : textOf(row.cells[place]).toLowerCase();
    rows.sort((a, b) => (a.key === null) - (b.key === null) || sign * ((a.key > b.key) - (a.key < b.key)));
    draw();
  }));
  more.addEventListener("click", () => { limit += 10 * STEP; draw(); });
  draw();
  return (wanted) => { words = wanted; limit = STEP; draw(); return grid.querySelector("tbody").rows.length ? grid : null; };
}

const tables = [...document.querySelectorAll(".grid")].map(liveTable);
document.querySelector("input").addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  const first = tables.map((search) => search(words)).find(Boolean);
  if (words.length) first?.scrollIntoView({ block: "center" });
});
