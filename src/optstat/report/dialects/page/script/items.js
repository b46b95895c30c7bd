// Turn the values of a metric into the items that a list or a treemap shows: rows, and groups of them.

/**
 * @typedef {object} Item
 * @property {string} name
 * @property {string[]} path The place of a row, or the steps to a group with its own name last.
 * @property {number} row Its number in the sheet, or -1 for a group.
 * @property {number | null} base
 * @property {number | null} head
 * @property {number | null} change
 * @property {number | null} ratio
 * @property {string} verdict
 * @property {boolean} fails Whether it, or a row in it, fails the gate.
 * @property {Item[]} [members] The rows of a group.
 * @property {string} [lowerName]
 */

const FIRST_LETTER = "a".charCodeAt(0);
const IN_NO_TOTAL = ["new_failure", "fixed", "not_compared"];
/** @type {Record<string, string>} */
const VERDICT_WORDS = {
  only_base: "removed",
  only_head: "added",
  not_compared: "not compared",
  new_failure: "new failure",
  other_code: "same value, other code",
  nameless: "not matched",
};
/** @type {Map<Metric, Item[]>} */
const itemsByMetric = new Map();

/**
 * Return an item for each row that has the metric.
 * @param {Metric} metric
 */
function itemsOf(metric) {
  let items = itemsByMetric.get(metric);
  if (!items) {
    items = /** @type {Item[]} */ (
      rowsOf(metric.sheet)
        .names.map((_, row) => row)
        .map(itemMaker(metric))
        .filter(Boolean)
    );
    itemsByMetric.set(metric, items);
  }
  return items;
}

/**
 * Return the function that gives the item of a row by its number, or null if that row lacks the metric.
 * @param {Metric} metric
 * @returns {(row: number) => Item | null}
 */
function itemMaker(metric) {
  const [rows, values] = [rowsOf(metric.sheet), valuesOf(metric)];
  const [withOtherCode, failing] = [new Set(metric.isNoisy ? [] : rows.otherCode), new Set(values.failing)];
  return (row) => {
    let verdict = INDEX.verdicts[values.verdicts.charCodeAt(row) - FIRST_LETTER];
    if (!verdict) return null;
    if (verdict === "unchanged" && withOtherCode.has(row)) verdict = "other_code";
    const base = values.base[row];
    const head = values.head[row];
    const isOut = IN_NO_TOTAL.includes(verdict);
    const ratio = isOut
      ? null
      : values.ratio
        ? (values.ratio[row] ?? null)
        : ratioOf(base, head, metric.floor);
    // A noisy ratio may be estimated from pairs, and the difference of the medians could then contradict it.
    const isEstimated = metric.isNoisy && ratio !== null && Math.min(base ?? 0, head ?? 0) >= metric.floor;
    const change = isOut ? null : isEstimated ? (base ?? 0) * (ratio - 1) : (head ?? 0) - (base ?? 0);
    const path = rows.places[rows.place[row]];
    return {
      name: rows.names[row],
      path,
      row,
      base,
      head,
      change,
      ratio,
      verdict,
      fails: failing.has(row),
      lowerName: "",
    };
  };
}

/** @param {Item} item */
function lowerName(item) {
  return (item.lowerName ||= item.name.toLowerCase());
}

/**
 * @param {number | null} base
 * @param {number | null} head
 * @param {number} floor Smaller values are raised to this.
 */
function ratioOf(base, head, floor) {
  if (base === null || head === null) return null;
  return floor ? Math.max(head, floor) / Math.max(base, floor) : base > 0 && head > 0 ? head / base : null;
}

/**
 * Return the rows that lie at a path or below it.
 * @param {Item[]} rows
 * @param {string[]} path
 */
function rowsBelow(rows, path) {
  return path.length ? rows.filter((item) => path.every((step, depth) => item.path[depth] === step)) : rows;
}

/**
 * Return the item that sums up some rows.
 * @param {Item[]} members
 * @param {string[]} path
 * @returns {Item}
 */
function groupOf(members, path) {
  let [base, head, hasTotal] = [0, 0, false];
  for (const item of members) {
    if (item.change === null) continue;
    base += item.base ?? 0;
    head += item.head ?? 0;
    hasTotal = true;
  }
  const fails = members.some((item) => item.fails);
  return {
    name: path.at(-1) ?? "",
    path,
    row: -1,
    base: hasTotal ? base : null,
    head: hasTotal ? head : null,
    change: hasTotal ? head - base : null,
    ratio: ratioOf(base, head, 0),
    verdict: "",
    fails,
    members,
  };
}

/**
 * Return what lies directly at a path: its own rows, and a group for each next step. `rows` all lie below it.
 * A group that holds nothing but one further group is joined with that, as in `src/lib/util.c`.
 * @param {Item[]} rows
 * @param {string[]} path
 */
function childrenOf(rows, path) {
  /** @type {Map<string, Item[]>} */
  const byStep = new Map();
  const own = [];
  for (const item of rows) {
    const step = item.path[path.length];
    if (step === undefined) own.push(item);
    else if (byStep.has(step)) byStep.get(step)?.push(item);
    else byStep.set(step, [item]);
  }
  const groups = [...byStep.values()].map((members) => {
    const shared = sharedPath(members);
    return { ...groupOf(members, shared), name: shared.slice(path.length).join("/") };
  });
  return groups.concat(own);
}

/**
 * Return the longest path that all of some rows lie at or below.
 * @param {Item[]} rows
 */
function sharedPath(rows) {
  let shared = rows[0]?.path ?? [];
  for (const { path } of rows) {
    const differs = path === shared ? -1 : shared.findIndex((step, depth) => path[depth] !== step);
    if (differs >= 0) shared = shared.slice(0, differs);
  }
  return shared;
}

/**
 * Return whether an item is anything but unchanged.
 * @param {Item} item
 * @returns {boolean}
 */
function isNotable(item) {
  if (item.members) return item.members.some(isNotable);
  return item.verdict === "nameless" ? item.change !== 0 : item.verdict !== "unchanged";
}

/**
 * Return the colour of an item. Noise that proves no change has none.
 * @param {Item} item
 * @param {Metric} metric
 */
function toneOfItem(item, metric) {
  if (item.verdict === "new_failure") return "bad";
  const isProved = metric.adds || ["regressed", "improved", "changed"].includes(item.verdict);
  return isProved ? toneOf(item.change, metric) : "plain";
}

/**
 * Return an item's verdict in words, after an arrow that points the way the number went.
 * @param {Item} item
 */
function verdictText(item) {
  if (item.members) {
    const compared = item.members.filter((each) => each.change !== null);
    const counts = [
      compared.filter(isNotable).length,
      compared.length,
      item.members.length - compared.length,
    ];
    const [changed, total, failed] = counts.map((count) => count.toLocaleString("en"));
    const parts = [counts[1] && `${changed} of ${total} differ`, counts[2] && `${failed} not ok`];
    return [...parts, item.fails && "fails the gate"].filter(Boolean).join("; ");
  }
  const isChange = ["regressed", "improved", "changed"].includes(item.verdict);
  const arrow = !isChange || !item.change ? "" : item.change > 0 ? "▲ " : "▼ ";
  return arrow + (VERDICT_WORDS[item.verdict] ?? item.verdict) + (item.fails ? "; fails the gate" : "");
}

/**
 * Return the address at which an item opens.
 * @param {Item} item
 * @param {Metric} metric
 */
function addressOfItem(item, metric) {
  const row = item.members ? null : item.name;
  return addressWith({
    view: "explore",
    metric: metric.id,
    in: item.path.join("\n"),
    row,
    q: null,
    rows: null,
    line: null,
    open: null,
  });
}

/**
 * Return the name of an item as a list shows it.
 * @param {Item} item
 * @param {Metric} metric
 */
function shortName(item, metric) {
  return rowsOf(metric.sheet).short[item.row] ?? item.name;
}
