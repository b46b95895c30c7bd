// Read the explorer's data, which the package report/explorer writes.

/**
 * @typedef {object} Metric
 * @property {string} id
 * @property {string} name
 * @property {string} about
 * @property {string} unit
 * @property {number} sheet
 * @property {"lower" | "higher" | null} better
 * @property {number} floor
 * @property {boolean} isNoisy
 * @property {boolean} isInteger
 * @property {boolean} isEstimate
 * @property {boolean} adds Whether the values of several rows may be summed.
 * @property {number} nanoseconds In its unit, if it is written as a time, and else 0.
 * @property {number} bytes In its unit, if it is written as a scaled size, and else 0.
 */

/**
 * @typedef {object} Sheet The metrics of a sheet share their rows.
 * @property {string} title
 * @property {string} noun
 * @property {[string, string]} systems
 * @property {boolean} isNamed Whether the page compares several heads, so that each view must name its own.
 * @property {boolean} holdsFunctions
 * @property {boolean} isProfile
 * @property {string | null} explain The command that explains a row once its name is added.
 * @property {number | null} top How many rows of each metric the page has, if not all.
 */

/**
 * @typedef {object} Rows The rows of a sheet. What only some have is given by their number.
 * @property {string[]} names
 * @property {Record<number, string>} short
 * @property {string[][]} places
 * @property {number[]} place
 * @property {number[]} otherCode
 * @property {Record<number, string>} asked
 * @property {Record<number, [string, string]>} renamed
 */

/**
 * @typedef {object} Values Those of one metric, for each row of its sheet.
 * @property {(number | null)[]} base
 * @property {(number | null)[]} head
 * @property {string} verdicts
 * @property {number[]} failing
 * @property {Record<number, string[]>} exact The base, head and change of integers that are too large here.
 * @property {(number | null)[]} [ratio]
 * @property {(number | null)[]} [low]
 * @property {(number | null)[]} [high]
 * @property {(number | null)[][]} [counts]
 * @property {Record<number, number[][]>} [samples]
 * @property {Record<number, [number, string]>} [layouts]
 */

/** @typedef {[label: string, text: string, line: number]} Instruction */
/** @typedef {{name: string, texts: (string | null)[], bytes: number[], counts: number[], causes: string}} SourceLine */
/** @typedef {[isEqual: boolean, base: Instruction[], head: Instruction[]]} Hunk */
/** @typedef {{sentences: string[], lines?: SourceLine[], hunks?: Hunk[]}} Details */

/** @type {{sheets: Sheet[], metrics: Metric[], verdicts: string[], mostWithSamples: number, first: number, note: string}} */
const INDEX = dataCalled("index");

/**
 * @param {number} sheet
 * @returns {Rows}
 */
function rowsOf(sheet) {
  return dataCalled(`sheet${sheet}`);
}

/**
 * @param {Metric} metric
 * @returns {Values}
 */
function valuesOf(metric) {
  return dataCalled(`metric${INDEX.metrics.indexOf(metric)}`);
}

/**
 * @param {number} sheet
 * @param {number} row
 * @returns {Details | null}
 */
function detailsOf(sheet, row) {
  return dataCalled(`row${sheet}-${row}`);
}

/** Return the metric that the address names, or else the first. */
function chosenMetric() {
  return INDEX.metrics.find((metric) => metric.id === field("metric")) ?? INDEX.metrics[INDEX.first];
}

/** Return the steps to the program, directory or file that the address names. */
function chosenPath() {
  return field("in") ? field("in").split("\n") : [];
}
