// Draw the samples of one row of a noisy metric, a strip for each side.

/**
 * Return the line that explains why the change of some item is not its head less its base, if that is so.
 * @param {Item[]} items
 * @param {Metric} metric
 * @returns {Child}
 */
function pairsNote(items, metric) {
  const isPaired = (/** @type {Item} */ { base, head, ratio }) =>
    ratio !== null && Math.abs(ratio - (ratioOf(base, head, metric.floor) ?? ratio)) > 1e-3;
  const text = "A change is estimated from pairs of samples, so it is not the difference of the medians.";
  return metric.isNoisy && items.some(isPaired) && make("p", { class: "count" }, text);
}

/**
 * Return the section on a row's samples, or nothing if the metric has none.
 * @param {Item} item
 * @param {Metric} metric
 * @returns {Child[]}
 */
function samplesSection(item, metric) {
  const { samples, counts, layouts, low, high } = valuesOf(metric);
  const [sides, varied] = [samples?.[item.row], layouts?.[item.row]];
  if (!sides) {
    const isCut = samples && Object.keys(samples).length >= INDEX.mostWithSamples;
    return [
      isCut &&
        make(
          "p",
          { class: "faint" },
          `This page has the samples of only ${INDEX.mostWithSamples} rows of each metric.`,
        ),
    ];
  }
  const [least, most] = [Math.min(...sides.flat()), Math.max(...sides.flat())];
  const placeOf = (/** @type {number} */ value) =>
    `${2 + 96 * (most > least ? (value - least) / (most - least) : 0.5)}%`;
  const strips = sides.map((values, side) => {
    const [median, count] = [side ? item.head : item.base, counts?.[side][item.row] ?? values.length];
    const dots = values.map((value, place) =>
      make("circle", {
        class: `${side ? "dot" : "ring"} faint`,
        cx: placeOf(value),
        cy: `${25 + 12.5 * ((place * 2) % 5)}%`,
        r: 3,
      }),
    );
    const middle =
      median !== null &&
      make("line", { class: "span", x1: placeOf(median), x2: placeOf(median), y1: "10%", y2: "90%" });
    const drawn = count > values.length ? `, of which ${values.length} are drawn` : "";
    return make(
      "div",
      { class: "track" },
      make("span", { class: "name" }, INDEX.sheets[metric.sheet].systems[side]),
      make("svg", { "aria-hidden": true }, ...dots, middle),
      make(
        "span",
        {},
        `median ${amount(median, metric, { withUnit: true })} of ${counted(count, "sample")}${drawn}`,
      ),
    );
  });
  const ends = [least, most].map((value, end) =>
    make("span", { style: `--share:${end}` }, amount(value, metric, { withUnit: true })),
  );
  const axis = make("div", { class: "track" }, make("span"), make("div", { class: "across" }, ...ends));
  const bounds = interval(low?.[item.row], high?.[item.row]);
  return [
    make("h2", {}, `Samples of ${metric.name}`),
    make("figure", {}, make("div", { class: "tracks on-axis" }, ...strips, axis)),
    bounds !== ABSENT &&
      make("p", {}, `The change is ${percent(item.ratio)}, with a 95% interval of ${bounds}.`),
    pairsNote([item], metric),
    varied &&
      make(
        "p",
        {},
        `Each side was linked in ${varied[0]} layouts, between which the spread is ${varied[1]}.`,
      ),
  ];
}
