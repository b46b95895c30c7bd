// Show a function's change by source line, and its code side by side with the unchanged stretches folded.

const CONTEXT_LINES = 3;
const LEAST_FOLDED = 4;

/**
 * Return the section with the source lines whose code changed in size, the largest change first.
 * @param {SourceLine[]} lines
 * @returns {Child[]}
 */
function sourceLinesSection(lines) {
  const change = (/** @type {number[]} */ [base, head]) => head - base;
  const signed = (/** @type {number} */ value) => (value > 0 ? "+" : "") + fixed(value, 0);
  const changed = sortedBy(
    lines.filter((line) => change(line.bytes) || change(line.counts)),
    (line) => Math.abs(change(line.bytes)),
    -1,
  );
  if (!changed.length) return [];
  const titles = [
    ["line", "word"],
    ["base, B", "number"],
    ["head, B", "number"],
    ["change", "number"],
    ["instructions", "number"],
    ["cause", "prose"],
    ["source", "label"],
  ];
  const rows = changed.slice(0, rowLimit("rows")).map((line) => {
    const link = make("a", { href: addressWith({ line: line.name }) }, line.name);
    const cells = [
      link,
      ...line.bytes.map((size) => fixed(size, 0)),
      signed(change(line.bytes)),
      signed(change(line.counts)),
      line.causes,
      line.texts[1] ?? line.texts[0],
    ];
    return make(
      "tr",
      { class: line.name === field("line") && "is-chosen" },
      ...cells.map((cell, place) => cellOf(titles[place][1], cell)),
    );
  });
  const headers = titles.map(([title, kind]) => make("th", { class: kind, scope: "col" }, title));
  return [
    make("h2", {}, "By source line"),
    tableOf(headers, rows),
    make("p", { class: "count" }, ...countOfRows(changed.length, "rows")),
  ];
}

/**
 * Return the section with the whole code of both sides.
 * @param {Hunk[]} hunks
 * @param {SourceLine[]} lines
 * @param {string[]} systems
 * @returns {Child[]}
 */
function codeSection(hunks, lines, systems) {
  const sides = make(
    "div",
    { class: "sides" },
    ...systems.map((name) => make("div", { class: "system" }, name)),
  );
  const [opened, chosen] = [field("open").split(" "), lines.findIndex((line) => line.name === field("line"))];
  const lastLines = [-1, -1];

  /** @type {(pair: (Instruction | undefined)[], isEqual: boolean) => void} */
  const addPair = (pair, isEqual) => {
    const starts = pair.map((each, side) =>
      each && each[2] >= 0 && each[2] !== lastLines[side] ? lines[(lastLines[side] = each[2])] : null,
    );
    if (starts.some(Boolean)) {
      sides.append(
        ...starts.map((line, side) =>
          make("div", { class: "source" }, line && `  ${line.name}  ${line.texts[side] ?? ""}`),
        ),
      );
    }
    sides.append(
      ...pair.map((each, side) => {
        if (!each) return make("div");
        const [kind, mark] = isEqual ? ["", " "] : side ? ["added", "+"] : ["removed", "-"];
        return make(
          "div",
          { class: `${kind} ${chosen >= 0 && each[2] === chosen ? "is-chosen" : ""}` },
          `${mark} ${each[0] ? `${each[0]}: ` : ""}${each[1]}`,
        );
      }),
    );
  };

  hunks.forEach(([isEqual, base, head], number) => {
    const length = Math.max(base.length, head.length);
    const [from, to] = [number ? CONTEXT_LINES : 0, length - (number < hunks.length - 1 ? CONTEXT_LINES : 0)];
    const holdsChosen = chosen >= 0 && [...base, ...head].some((each) => each[2] === chosen);
    const folds = isEqual && to - from >= LEAST_FOLDED && !opened.includes(String(number)) && !holdsChosen;
    for (let place = 0; place < length; place++) {
      if (!folds || place < from || place >= to) {
        addPair([base[place], head[place]], isEqual);
        // The first line that was folded takes over the button's focus.
        if (place === from)
          Object.assign(sides.lastElementChild ?? {}, { id: `fold${number}`, tabIndex: -1 });
      } else if (place === from) {
        const fold = make("button", { id: `fold${number}` }, `Show ${counted(to - from, "unchanged line")}`);
        fold.addEventListener("click", () => go({ open: [...opened, number].join(" ").trim() }, true));
        sides.append(fold);
        lastLines.fill(-1);
      }
    }
  });
  return [make("h2", {}, "Code"), sides];
}
