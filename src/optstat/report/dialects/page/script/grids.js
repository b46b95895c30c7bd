// Sort and search the tables that the page came with. Each draws only the rows in view, so its size hardly matters.

/** @typedef {string | {bar: number[]} | string[]} GridCell A list has a text, its tone, its whole and an address. */

/** @type {Map<string, number>} */
const UNIT_SIZES = new Map([
  ["µs", 1e3],
  ["ms", 1e6],
  ["s", 1e9],
  ["KiB", 2 ** 10],
  ["MiB", 2 ** 20],
  ["GiB", 2 ** 30],
]);

/** @param {GridCell} cell */
function textOfCell(cell) {
  return typeof cell === "string" ? cell : Array.isArray(cell) ? cell[2] || cell[0] : "";
}

/** @param {GridCell} cell */
function numberOfCell(cell) {
  const parts = /([-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?) ?(\S*)/.exec(textOfCell(cell));
  return parts ? Number(parts[1].replaceAll(",", "")) * (UNIT_SIZES.get(parts[2]) ?? 1) : null;
}

/**
 * @param {GridCell} cell
 * @returns {Child}
 */
function drawnCell(cell) {
  if (typeof cell === "string") return cell;
  if (Array.isArray(cell))
    return make(cell[3] ? "a" : "span", { class: cell[1], title: cell[2] || null, href: cell[3] }, cell[0]);
  const parts = cell.bar.map((count, place) => {
    const name = PAGE.categories[place];
    return (
      count > 0 &&
      make(
        "i",
        { class: `c${place}`, style: `flex-grow: ${count}`, title: `${name}: ${count}` },
        name[0].toUpperCase(),
      )
    );
  });
  return make("span", { class: "bar" }, ...parts);
}

/**
 * Make a table answer to the address. Return the function that draws it for some words, and counts their rows.
 * @param {HTMLElement} grid
 * @param {number} number Its place among the page's tables, which names its fields in the address.
 */
function liveGrid(grid, number) {
  const headers = all("thead tr > *", grid);
  const [sortField, limitField] = [`sort${number}`, `rows${number}`];
  /** @type {{cells: GridCell[], text?: string}[]} */
  const rows = JSON.parse(one("script", grid).textContent ?? "").map((/** @type {GridCell[]} */ cells) => ({
    cells,
  }));
  const isNumber = (/** @type {number} */ place) => headers[place].className === "number";
  headers.forEach((header, place) => {
    if (header.tagName === "TH")
      header.addEventListener("click", () => sortBy(sortField, String(place), isNumber(place)));
  });
  let [drawnFor, count] = ["", 0];

  return (/** @type {string[]} */ words) => {
    const state = JSON.stringify([words, field(sortField), field(limitField)]);
    if (state === drawnFor) return count;
    let found = rows.filter((row) =>
      words.every((word) => (row.text ??= row.cells.map(textOfCell).join(" ").toLowerCase()).includes(word)),
    );
    const limit = rowLimit(limitField);
    [drawnFor, count] = [state, found.length];
    const { column, sign } = sortOrder(sortField);
    const place = headers.findIndex((header, each) => String(each) === column && header.tagName === "TH");
    const textAt = (/** @type {GridCell[]} */ cells, /** @type {number} */ at) =>
      textOfCell(cells[at]).toLowerCase();
    if (place >= 0)
      found = sortedBy(
        found,
        ({ cells }) => (isNumber(place) ? numberOfCell(cells[place]) : textAt(cells, place)),
        sign,
        limit,
      );
    else if (words.length)
      found = sortedBy(found, ({ cells }) => searchRank(textAt(cells, 0), words.join(" ")));
    headers.forEach(
      (header, each) => (header.ariaSort = each !== place ? null : sign > 0 ? "ascending" : "descending"),
    );
    fill(
      one("tbody", grid),
      found
        .slice(0, limit)
        .map(({ cells }) =>
          make(
            "tr",
            {},
            ...cells.map((cell, each) =>
              make("td", { class: headers[each].className }, make("div", {}, drawnCell(cell))),
            ),
          ),
        ),
    );
    fill(one(".count", grid), countOfRows(count, limitField));
    return count;
  };
}

const GRIDS = new Map(all(".grid").map((grid, number) => [grid, liveGrid(grid, number)]));

/**
 * Draw all the tables. With words to search for, show only the tables that have them, each under its heading.
 * @param {string[]} words
 */
function showGrids(words) {
  let [matches, heading] = [0, /** @type {HTMLElement | null} */ (null)];
  const counts = new Map([...GRIDS].map(([grid, draw]) => [grid, draw(words)]));
  for (const block of all("#summary > :not(.columns), #details > *, .columns > section > *")) {
    const count = counts.get(block) ?? 0;
    block.hidden = words.length > 0 && !count;
    if (/^H\d$/.test(block.tagName)) heading = block;
    if (count && heading) heading.hidden = false;
    matches += count;
  }
  one("#found").textContent = words.length ? counted(matches, "matching row") : "";
}
