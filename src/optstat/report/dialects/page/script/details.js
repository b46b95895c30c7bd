// Show all that the page knows of one row.

/**
 * Return a text as one word of a shell's command.
 * @param {string} text
 */
function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

/**
 * Return the table of all the metrics of a row. Those that are unchanged are only named, with their values.
 * @param {number} sheet
 * @param {number} row
 * @returns {Child[]}
 */
function metricsSection(sheet, row) {
  const titles = ["base", "head", "change", "%", "verdict"];
  const [lines, same] = [/** @type {HTMLElement[]} */ ([]), /** @type {string[]} */ ([])];
  for (const metric of INDEX.metrics.filter((each) => each.sheet === sheet)) {
    const item = itemMaker(metric)(row);
    if (!item) continue;
    const columns = figureColumns(metric).filter((column) => titles.includes(column.title));
    if (["unchanged", "other_code"].includes(item.verdict) && !metric.isNoisy) {
      same.push(`${metric.name} ${columns[1].cell(item)}`);
      continue;
    }
    const link = make(
      "a",
      { href: addressWith({ metric: metric.id }), title: metric.about || null },
      metric.name,
    );
    lines.push(
      make(
        "tr",
        {},
        cellOf("label short", link),
        ...columns.map((column) => cellOf(column.kind, column.cell(item))),
      ),
    );
  }
  const headers = ["metric", ...titles].map((title, place) =>
    make("th", { scope: "col", class: place && title !== "verdict" ? "number" : "word" }, title),
  );
  return [
    make("h2", {}, "Metrics"),
    lines.length > 0 && tableOf(headers, lines),
    same.length > 0 && make("p", { class: "count" }, `Unchanged: ${same.join("; ")}`),
  ];
}

/**
 * Return a link from a function in a profile to its code, or from its code to the profile, if both are there.
 * @param {Item} item
 * @param {Sheet} sheet
 * @returns {Child}
 */
function linkAcross(item, sheet) {
  const other = INDEX.metrics.find((metric) => {
    const { holdsFunctions, isProfile, systems } = INDEX.sheets[metric.sheet];
    const fits =
      systems[1] === sheet.systems[1] &&
      ((sheet.isProfile && holdsFunctions) || (sheet.holdsFunctions && isProfile));
    return fits && rowsOf(metric.sheet).names.includes(item.name);
  });
  if (!other) return null;
  const found = itemsOf(other).filter((each) => each.name === item.name);
  const href =
    found.length === 1
      ? addressOfItem(found[0], other)
      : addressWith({ metric: other.id, q: item.name, in: null, row: null });
  return make(
    "p",
    {},
    make("a", { href }, sheet.isProfile ? "See its code" : "See its share of the profile"),
  );
}

/**
 * Return the view of one row.
 * @param {Item} item
 * @param {Metric} metric
 * @returns {Child[]}
 */
function rowView(item, metric) {
  const [sheet, rows, details] = [
    INDEX.sheets[metric.sheet],
    rowsOf(metric.sheet),
    detailsOf(metric.sheet, item.row),
  ];
  const [renamed, name] = [rows.renamed[item.row], rows.asked[item.row] ?? item.name];
  const isLeftOut = sheet.holdsFunctions && isNotable(item) && item.change !== null && !details;
  const command =
    item.verdict !== "nameless" &&
    sheet.explain &&
    `${sheet.explain} ${name.startsWith("-") ? "-- " : ""}${shellWord(name)}`;
  const commandLines = command
    ? [
        make(
          "p",
          { class: "faint" },
          isLeftOut ? "This page has no room for its code. This command shows it:" : "To look closer:",
        ),
        make("pre", {}, command),
      ]
    : [];
  const lacksLines = details?.hunks && details.lines && !details.lines.length;
  return [
    make("h1", { class: "name", tabindex: item.name.length > 150 ? 0 : -1 }, item.name),
    sheet.isNamed && make("p", { class: "count" }, sheet.systems.join(" → ")),
    renamed &&
      make(
        "p",
        { class: renamed[1] === "guess" ? "warning" : "faint" },
        `It is ${renamed[0]} in ${sheet.systems[0]} (paired by ${renamed[1]}).`,
      ),
    ...(details?.sentences ?? []).map((text, place) =>
      make("p", { class: !place && `verdict is-${toneOfItem(item, metric)}` }, text),
    ),
    ...(isLeftOut ? commandLines : []),
    linkAcross(item, sheet),
    ...samplesSection(item, metric),
    ...metricsSection(metric.sheet, item.row),
    ...sourceLinesSection(details?.lines ?? []),
    ...(details?.hunks ? codeSection(details.hunks, details.lines ?? [], sheet.systems) : []),
    lacksLines &&
      make(
        "p",
        { class: "faint" },
        "There are no source lines. Build with -g, or add --why to a diff of what optstat compiled.",
      ),
    ...(isLeftOut ? [] : commandLines),
  ];
}
