// Keep the view in the address, so that reload, Back and a link all lead to it.

/** @typedef {Record<string, string | null>} Changes A field of the address is removed by null. */

/**
 * Return one field of the address, or "".
 * @param {string} name
 */
function field(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
}

/**
 * Return the present address with some changes.
 * @param {Changes} changes
 */
function addressWith(changes) {
  const fields = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value) fields.set(name, value);
    else fields.delete(name);
  }
  return `#${fields}`;
}

/**
 * Change the address and show what it says, without moving the focus. With `replaces`, Back skips this step.
 * @param {Changes} changes
 */
function go(changes, replaces = false) {
  history[replaces ? "replaceState" : "pushState"](null, "", addressWith(changes));
  show();
}

/** Return the words that are searched for, in lower case. */
function searchedWords() {
  return field("q").toLowerCase().split(/\s+/).filter(Boolean);
}

/**
 * Return how well a name in lower case fits the search: 0 if it is the text, 1 if it starts with it, else 2.
 * @param {string} name
 * @param {string} text
 */
function searchRank(name, text) {
  return name === text ? 0 : name.startsWith(text) ? 1 : 2;
}

/**
 * Return the line that counts the rows of a table, with a button for more if not all are shown.
 * @param {number} total
 * @param {string} name The field of the address that holds how many are shown.
 * @returns {Child[]}
 */
function countOfRows(total, name) {
  const shown = Math.min(total, rowLimit(name));
  const more = make("button", { id: `button-${name}` }, "Show more");
  more.addEventListener("click", () => go({ [name]: String(shown + 10 * PAGE.rowsAtATime) }, true));
  if (!field("q") && !field(name) && shown === total) return [];
  const text = `${shown.toLocaleString("en")} of ${counted(total, field("q") ? "matching row" : "row")} `;
  // Once all are shown, the line takes over the button's focus.
  return shown < total ? [text, more] : [make("span", { id: more.id, tabindex: -1 }, text)];
}

/**
 * Return how many rows of a table to show, by the field of the address that has this name.
 * @param {string} name
 */
function rowLimit(name) {
  return Math.max(Math.floor(Number(field(name))) || 0, PAGE.rowsAtATime);
}

/**
 * Return the column by which a table is sorted and the direction, which a field such as `-head` gives.
 * @param {string} name
 */
function sortOrder(name) {
  return { column: field(name).replace(/^-/, ""), sign: field(name).startsWith("-") ? -1 : 1 };
}

/**
 * Sort a table by a column, or the other way if it is sorted by that. Numbers start with the largest.
 * @param {string} name
 * @param {string} column
 * @param {boolean} isNumber
 */
function sortBy(name, column, isNumber) {
  const now = sortOrder(name);
  const descends = now.column === column ? now.sign > 0 : isNumber;
  go({ [name]: (descends ? "-" : "") + column });
}

/**
 * Return the first `limit` things in the order of their keys. Those whose key is null come last either way.
 * @template Thing
 * @param {Thing[]} things
 * @param {(thing: Thing) => number | string | null} keyOf
 * @param {number} sign
 */
function sortedBy(things, keyOf, sign = 1, limit = Infinity) {
  const keys = /** @type {any[]} */ (things.map(keyOf));
  let [known, unknown] = /** @type {number[][]} */ ([[], []]);
  keys.forEach((key, place) => (key === null ? unknown : known).push(place));
  if (known.length > limit && typeof keys[known[0]] === "number") {
    // Bare numbers sort many times faster, and show which few things are worth sorting.
    const last = new Float64Array(known.map((place) => sign * keys[place])).sort()[limit - 1];
    known = known.filter((place) => sign * keys[place] <= last);
  }
  known.sort((a, b) => (keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : 0));
  return known
    .concat(unknown)
    .slice(0, limit)
    .map((place) => things[place]);
}
