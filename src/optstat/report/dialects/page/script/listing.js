// List items in a table that sorts by their numbers, and not by the text that shows them.

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} kind The class of its cells: label, number or word.
 * @property {(item: Item) => Child} cell
 * @property {(item: Item) => number | string | null} key
 */

const URGENT_VERDICTS = ["new_failure", "regressed", "improved", "changed"];

/**
 * Return the columns with the figures of a metric's items.
 * @param {Metric} metric
 * @returns {Column[]}
 */
function figureColumns(metric) {
  const values = valuesOf(metric);
  const toned = (/** @type {Item} */ item, /** @type {string} */ text) =>
    make("span", { class: toneOfItem(item, metric) }, text);
  /** @type {(title: string, cell: Column["cell"], key: Column["key"]) => Column} */
  const number = (title, cell, key) => ({ title, kind: "number", cell, key });
  const columns = [
    number(
      "base",
      (item) => values.exact[item.row]?.[0] ?? amount(item.base, metric),
      (item) => item.base,
    ),
    number(
      "head",
      (item) => values.exact[item.row]?.[1] ?? amount(item.head, metric),
      (item) => item.head,
    ),
    number(
      "change",
      (item) => toned(item, values.exact[item.row]?.[2] ?? amount(item.change, metric, { signed: true })),
      (item) => item.change,
    ),
    number(
      "%",
      (item) => toned(item, percent(item.ratio)),
      (item) => item.ratio,
    ),
  ];
  const { low, high, counts, layouts } = values;
  if (low?.some((bound) => bound !== null)) {
    columns.push(
      number(
        "95% interval",
        ({ row }) => interval(low[row], high?.[row]),
        ({ row }) => low[row],
      ),
    );
  }
  if (counts?.[1].some((count) => count !== null)) {
    columns.push(
      number(
        "samples",
        ({ row }) => counts.map((side) => side[row] ?? ABSENT).join(", "),
        ({ row }) => counts[1][row],
      ),
    );
  }
  if (layouts && Object.keys(layouts).length) {
    columns.push(
      number(
        "layout",
        ({ row }) => layouts[row]?.[1] ?? ABSENT,
        ({ row }) => (layouts[row] ? numberOfCell(layouts[row][1]) : null),
      ),
    );
  }
  return [
    ...columns,
    {
      title: "verdict",
      kind: "word",
      cell: (item) => toned(item, verdictText(item)),
      key: (item) => item.verdict,
    },
  ];
}

/**
 * Return the first `limit` items: the best matches of a search, those that fail the gate, the largest changes.
 * @param {Item[]} items
 * @param {Metric} metric
 * @param {number} limit
 */
function byUrgency(items, metric, limit) {
  const size = (/** @type {Item} */ item) =>
    Math.abs(metric.isNoisy ? Math.log(item.ratio ?? 1) : (item.change ?? 0));
  const [text, urgencies] = [searchedWords().join(" "), URGENT_VERDICTS.length + 2];
  /** @type {Item[][]} */
  const ranks = Array.from({ length: 3 * urgencies }, () => []);
  for (const item of items) {
    const verdict =
      metric.isNoisy || item.verdict === "new_failure" ? URGENT_VERDICTS.indexOf(item.verdict) : -1;
    const urgency = item.fails ? 0 : verdict >= 0 ? 1 + verdict : urgencies - 1;
    ranks[(text ? searchRank(lowerName(item), text) : 0) * urgencies + urgency].push(item);
  }
  return ranks.flatMap((rank) => sortedBy(rank, size, -1, limit)).slice(0, limit);
}

/**
 * Return a table with these headers and rows.
 * @param {HTMLElement[]} headers
 * @param {HTMLElement[]} rows
 */
function tableOf(headers, rows) {
  return make(
    "div",
    { class: "scrolls" },
    make("table", {}, make("thead", {}, make("tr", {}, ...headers)), make("tbody", {}, ...rows)),
  );
}

/**
 * @param {string} kind
 * @param {Child} content
 */
function cellOf(kind, content) {
  return make("td", { class: kind }, make("div", {}, content));
}

/**
 * Return the table of some items in the order that the address asks for, and the line that counts them.
 * @param {Item[]} items
 * @param {Metric} metric
 * @param {number | null} depth For rows from several places, the steps of their paths that go without saying.
 * @returns {Child[]}
 */
function listing(items, metric, depth) {
  const placeOf = (/** @type {Item} */ item) => item.path.slice(depth ?? 0).join("/");
  const link = (/** @type {Item} */ item) =>
    make(
      "a",
      {
        href: addressOfItem(item, metric),
        class: item.members && "strong",
        title: shortName(item, metric) !== item.name && item.name,
      },
      shortName(item, metric),
    );
  /** @type {Column[]} */
  const columns = [{ title: "name", kind: "label", cell: link, key: lowerName }, ...figureColumns(metric)];
  if (depth !== null && items.some((item) => item.path.length > depth))
    columns.push({ title: "in", kind: "label", cell: placeOf, key: placeOf });

  const { column, sign } = sortOrder("sort");
  const [chosen, limit] = [columns.find((each) => each.title === column), rowLimit("rows")];
  const shown = chosen ? sortedBy(items, chosen.key, sign, limit) : byUrgency(items, metric, limit);
  for (const each of columns.filter(({ kind }) => kind === "label")) {
    if (shown.every((item) => String(each.key(item)).length <= 32)) each.kind = "label short";
  }

  const headers = columns.map((each, place) => {
    const order = each !== chosen ? null : sign > 0 ? "ascending" : "descending";
    const header = make(
      "th",
      { class: each.kind, scope: "col", "aria-sort": order },
      make("button", { id: `column${place}` }, each.title),
    );
    header.addEventListener("click", () => sortBy("sort", each.title, each.kind === "number"));
    return header;
  });
  const rows = shown.map((item) =>
    make("tr", {}, ...columns.map((each) => cellOf(each.kind, each.cell(item)))),
  );
  return [
    tableOf(headers, rows),
    make("p", { class: "count" }, ...countOfRows(items.length, "rows")),
    pairsNote(shown, metric),
  ];
}
