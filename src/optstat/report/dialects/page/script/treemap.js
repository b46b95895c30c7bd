// Draw the sizes of items as a treemap that is coloured by their change. The list below it says the same in words.

/** @typedef {{x: number, y: number, width: number, height: number}} Box */

const LEAST_TILE_AREA = 90; // in square pixels; smaller items share one tile
const [TITLE_HEIGHT, LETTER_WIDTH] = [19, 7.5];

/** @param {Item} item */
function sizeOfItem(item) {
  return item.change === null ? 0 : Math.max(item.base ?? 0, item.head ?? 0, 0);
}

/**
 * Divide a box into parts of these areas, largest first, that are nearly square (Bruls, Huizing and van Wijk).
 * @param {number[]} areas
 * @param {Box} box
 */
function squarified(areas, { x, y, width, height }) {
  /** @type {Box[]} */
  const boxes = [];
  while (boxes.length < areas.length) {
    const [first, side] = [boxes.length, Math.min(width, height)];
    const worstShape = (/** @type {number} */ sum, /** @type {number} */ smallest) =>
      Math.max((side ** 2 * areas[first]) / sum ** 2, sum ** 2 / (side ** 2 * smallest));
    let [end, sum] = [first + 1, areas[first]];
    while (end < areas.length && worstShape(sum + areas[end], areas[end]) <= worstShape(sum, areas[end - 1]))
      sum += areas[end++];
    const [thickness, isWide] = [sum / side, width >= height];
    let along = 0;
    for (const length of areas.slice(first, end).map((area) => area / thickness)) {
      boxes.push(
        isWide
          ? { x, y: y + along, width: thickness, height: length }
          : { x: x + along, y, width: length, height: thickness },
      );
      along += length;
    }
    if (isWide) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}

/**
 * Return the tiles of some items in a box. With a `depth` above 0, a group that has room shows what it holds.
 * @param {Item[]} items
 * @param {string[]} path Where the items lie.
 * @param {Metric} metric
 * @param {Box} box
 * @param {number} depth
 * @returns {HTMLElement[]}
 */
function tiles(items, path, metric, box, depth) {
  const total = items.reduce((sum, item) => sum + sizeOfItem(item), 0);
  const scale = (box.width * box.height) / total;
  const shown = sortedBy(
    items.filter((item) => sizeOfItem(item) * scale >= LEAST_TILE_AREA),
    sizeOfItem,
    -1,
  );
  const areas = shown.map((item) => sizeOfItem(item) * scale);
  const small = items.filter((item) => sizeOfItem(item) > 0 && sizeOfItem(item) * scale < LEAST_TILE_AREA);
  if (small.length) {
    const area = small.reduce((sum, item) => sum + sizeOfItem(item) * scale, 0);
    const place = areas.filter((each) => each > area).length;
    shown.splice(place, 0, { ...groupOf(small, path), name: `${small.length.toLocaleString("en")} smaller` });
    areas.splice(place, 0, area);
  }
  return squarified(areas, box).flatMap((place, number) => {
    const item = shown[number];
    const inner = {
      x: place.x + 2,
      y: place.y + TITLE_HEIGHT,
      width: place.width - 4,
      height: place.height - TITLE_HEIGHT - 2,
    };
    if (!depth || !item.members || item.path === path || inner.width < 50 || inner.height < 30)
      return [tile(item, metric, place, false)];
    return [
      tile(item, metric, place, true),
      ...tiles(childrenOf(item.members, item.path), item.path, metric, inner, depth - 1),
    ];
  });
}

/**
 * @param {Item} item
 * @param {Metric} metric
 * @param {Box} box
 * @param {boolean} isOpen Whether other tiles will lie on it.
 */
function tile(item, metric, { x, y, width, height }, isOpen) {
  const tone = toneOfItem(item, metric);
  const share = Math.min(Math.abs(item.change ?? 0) / (sizeOfItem(item) || 1), 1);
  const strength = tone === "plain" ? 10 : isOpen ? 8 : 12 + 30 * Math.sqrt(share);
  const [name, change] = [
    shortName(item, metric),
    item.change ? amount(item.change, metric, { signed: true, withUnit: true }) : "",
  ];
  const isOneLine = isOpen || height < 2 * TITLE_HEIGHT;
  // A name may be cut short, but a cut number would read as another.
  const hasRoom = LETTER_WIDTH * (change.length + (isOneLine ? name.length + 2 : 1)) < width;
  const text =
    width < 40 || height < TITLE_HEIGHT ? "" : name + (hasRoom ? (isOneLine ? " " : "\n") + change : "");
  return make(
    "a",
    {
      href: addressOfItem(item, metric),
      tabindex: -1,
      class: isOpen && "is-group",
      title: `${name}\n${amount(item.base, metric)} → ${amount(item.head, metric, { withUnit: true })}`,
      style: `left:${x}px;top:${y}px;width:${width}px;height:${height}px;--tint:var(--${tone === "plain" ? "faint" : tone});--strength:${strength}%`,
    },
    text,
  );
}

/**
 * Return the treemap of what lies at a path, with its key, or nothing if that has no size.
 * @param {Item[]} items
 * @param {string[]} path
 * @param {Metric} metric
 * @param {number} width
 * @returns {Child[]}
 */
function treemap(items, path, metric, width) {
  if (width <= 0 || items.filter(sizeOfItem).length < (items[0]?.members ? 1 : 2)) return [];
  const height = 260;
  const [up, down] = [1, -1].map((change) => toneOf(change, metric));
  const colours =
    up === down
      ? [make("span", { class: up }, "■ changed")]
      : [make("span", { class: up }, "■ grew"), " ", make("span", { class: down }, "■ shrank")];
  return [
    make(
      "div",
      { class: "treemap", style: `height:${height}px`, "aria-hidden": true },
      ...tiles(items, path, metric, { x: 0, y: 0, width, height }, 1),
    ),
    make(
      "p",
      { class: "count" },
      `Area is the larger side's ${metric.name}. `,
      ...colours,
      ". A stronger colour is a larger share.",
    ),
  ];
}
