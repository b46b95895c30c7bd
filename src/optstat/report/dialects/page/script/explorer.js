// Show what the address names: a metric's rows from the whole program down to one file, a search, or one row.

/**
 * Return the name of a metric, with its two systems if the page compares more.
 * @param {Metric} metric
 */
function titleOf(metric) {
  const { isNamed, systems } = INDEX.sheets[metric.sheet];
  return isNamed ? `${metric.name}, ${systems.join(" → ")}` : metric.name;
}

/**
 * Return the choice of a metric, and the switches for the list.
 * @param {Metric} metric
 * @param {boolean} hasPlaces
 */
function controls(metric, hasPlaces) {
  const groups = INDEX.sheets.map((sheet, place) => {
    const own = INDEX.metrics.filter((each) => each.sheet === place);
    return make(
      "optgroup",
      { label: sheet.title },
      ...own.map((each) => make("option", { value: each.id, selected: each === metric }, titleOf(each))),
    );
  });
  const choice = /** @type {HTMLSelectElement} */ (make("select", { id: "metric" }, ...groups));
  choice.addEventListener("change", () => {
    const isSameSheet = INDEX.metrics[choice.selectedIndex].sheet === metric.sheet;
    go({ metric: choice.value, rows: null, ...(isSameSheet ? {} : { in: null }) });
  });
  /** @type {(name: string, label: string) => HTMLElement} */
  const toggle = (name, label) => {
    const box = make("input", { type: "checkbox", id: name, checked: Boolean(field(name)) });
    box.addEventListener("change", () => go({ [name]: field(name) ? null : "1" }));
    return make("label", {}, box, ` ${label}`);
  };
  const lists = !searchedWords().length;
  return make(
    "div",
    { class: "controls" },
    make("label", {}, "Metric ", choice),
    lists && hasPlaces && toggle("flat", `List every ${INDEX.sheets[metric.sheet].noun}`),
    lists && !metric.isNoisy && toggle("unchanged", "Show unchanged"),
  );
}

/**
 * Return the links back up from a path.
 * @param {string[]} path
 * @param {Metric} metric
 */
function trail(path, metric) {
  const steps = [INDEX.sheets[metric.sheet].title, ...path].flatMap((step, depth) => [
    depth > 0 && " / ",
    make(
      "a",
      {
        href: addressWith({
          in: path.slice(0, depth).join("\n"),
          row: null,
          line: null,
          open: null,
          rows: null,
        }),
      },
      step,
    ),
  ]);
  return make("p", { class: "trail" }, ...steps);
}

/**
 * Return the rows of a metric whose name or place has all the words.
 * @param {Metric} metric
 * @param {string[]} words
 */
function matchingRows(metric, words) {
  const places = new Map(rowsOf(metric.sheet).places.map((path) => [path, path.join("/").toLowerCase()]));
  return itemsOf(metric).filter((item) =>
    words.every((word) => lowerName(item).includes(word) || places.get(item.path)?.includes(word)),
  );
}

/**
 * Return the view of a search, with links to the other tables that have a match.
 * @param {Metric} metric
 * @param {string[]} words
 * @returns {Child[]}
 */
function searchView(metric, words) {
  const found = matchingRows(metric, words);
  const others = INDEX.sheets.flatMap((sheet, place) => {
    const first = INDEX.metrics.find((each) => each.sheet === place);
    const count = first && place !== metric.sheet ? matchingRows(first, words).length : 0;
    return count
      ? [
          " ",
          make(
            "a",
            { href: addressWith({ metric: first?.id ?? null, in: null, row: null }) },
            `${sheet.title} (${count.toLocaleString("en")})`,
          ),
        ]
      : [];
  });
  return [
    make("h1", { tabindex: -1 }, counted(found.length, `matching ${INDEX.sheets[metric.sheet].noun}`)),
    others.length > 0 && make("p", {}, "Also in:", ...others),
    controls(metric, false),
    ...(found.length ? listing(found, metric, 0) : []),
  ];
}

/** @type {{key: string, top: Child[], items: Item[], depth: number | null} | null} */
let lastLevel = null;

/**
 * Return the view of what lies at a path. Only its list is made again if just the order has changed.
 * @param {Metric} metric
 * @param {string[]} path
 * @param {number} width
 * @returns {Child[]}
 */
function levelView(metric, path, width) {
  const key = addressWith({ sort: null, rows: null, width: String(width) });
  if (lastLevel?.key !== key) lastLevel = { key, ...level(metric, path, width) };
  const [{ top, items, depth }, limit] = [lastLevel, INDEX.sheets[metric.sheet].top];
  return [
    ...top,
    ...(items.length ? listing(items, metric, depth) : []),
    limit !== null &&
      make(
        "p",
        { class: "count" },
        `This page was made with --top, so it has only ${counted(limit, "row")} chosen by each metric.`,
      ),
    make("p", { class: "count" }, INDEX.note),
  ];
}

/**
 * Return what stands above the list of a path, the items to list, and the `depth` for `listing`.
 * @param {Metric} metric
 * @param {string[]} asked
 * @param {number} width
 */
function level(metric, asked, width) {
  const rows = rowsBelow(itemsOf(metric), asked);
  const path = rows.length ? sharedPath(rows) : asked;
  const hasPlaces = metric.adds && rows.some((item) => item.path.length > path.length);
  const children = hasPlaces ? childrenOf(rows, path) : rows;
  // Groups of one row each, as methods are in their collections, would only hide the rows' names.
  const isWorthGrouping = hasPlaces && (children.length < rows.length || rows.length < PAGE.rowsAtATime);
  const isFlat = !isWorthGrouping || Boolean(field("flat"));
  const listed = isFlat ? rows : children;
  const items = metric.isNoisy || field("unchanged") ? listed : listed.filter(isNotable);
  const total = groupOf(rows, path);
  const sum = `${amount(total.base, metric)} → ${amount(total.head, metric, { withUnit: true })}`;
  const change =
    amount(total.change, metric, { signed: true, withUnit: true }) +
    (total.ratio ? ` (${percent(total.ratio)})` : "");
  const count = counted(
    rows.filter((item) => item.verdict !== "nameless" && item.change !== null).length,
    INDEX.sheets[metric.sheet].noun,
  );
  const failed = rows.filter((item) => item.change === null).length;
  const leftOut = failed ? `; ${failed.toLocaleString("en")} more not ok and in no total` : "";
  const top = [
    make("h1", { tabindex: -1 }, titleOf(metric) + (metric.better ? ` (${metric.better} is better)` : "")),
    make("p", { class: "count" }, metric.about),
    controls(metric, isWorthGrouping),
    path.length > 0 && trail(path, metric),
    metric.adds &&
      make(
        "p",
        {},
        make("b", { class: toneOf(total.change, metric) }, change),
        `   ${sum} in ${count}${leftOut}`,
      ),
    ...(metric.adds ? treemap(children, path, metric, width) : []),
    !items.length && make("p", {}, rows.length ? "Nothing here changed in this metric." : "No row is here."),
  ];
  return { top, items, depth: isFlat ? path.length : null };
}

/** Draw the explorer for the address. */
function showExplorer() {
  const [metric, path, words, view] = [chosenMetric(), chosenPath(), searchedWords(), one("#explore")];
  const name = field("row");
  const item =
    name && itemsOf(metric).find((each) => each.name === name && each.path.join("\n") === field("in"));
  if (words.length) fill(view, searchView(metric, words));
  else if (item) fill(view, [trail(path, metric), ...rowView(item, metric)]);
  else
    fill(view, [
      Boolean(name) && make("p", { class: "warning" }, `No row of ${metric.name} here is called ${name}.`),
      ...levelView(metric, path, view.clientWidth),
    ]);
}

/** Draw the treemap of the first metric that has one below the summary, as a way into the explorer. */
function showPreview() {
  const [metric, view] = [
    INDEX.metrics.find((each) => each.adds && INDEX.sheets[each.sheet].holdsFunctions),
    one("#preview"),
  ];
  const rows = metric ? itemsOf(metric) : [];
  const path = sharedPath(rows);
  const drawn =
    metric && rows.some(isNotable) ? treemap(childrenOf(rows, path), path, metric, view.clientWidth) : [];
  fill(view, [
    metric && drawn.length > 0 && make("h2", {}, `Map of ${titleOf(metric)}`),
    ...drawn,
    make("p", {}, make("a", { href: "#view=explore" }, "Explore every row")),
  ]);
}
