// Write numbers as model/text/figures.py does.

/** @type {[number, string][]} */
const TIME_SCALES = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
/** @type {[number, string][]} */
const SIZE_SCALES = [
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
  [1, "B"],
];
const ABSENT = "-";

/**
 * @param {number} value
 * @param {number} decimals
 */
function fixed(value, decimals) {
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/**
 * @param {number} value
 * @param {number} digits
 */
function significant(value, digits) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  return size >= 10 ** digits
    ? fixed(value, 0)
    : value.toLocaleString("en", { maximumSignificantDigits: digits });
}

/**
 * Return a value in about three digits of the largest unit that it reaches.
 * @param {number} value
 * @param {[number, string][]} scales
 */
function scaled(value, scales) {
  const [size, unit] = scales.find(([each]) => Math.abs(value) >= each * 0.9995) ?? scales[scales.length - 1];
  const [share, magnitude] = [value / size, Math.abs(value / size)];
  if (magnitude && magnitude < 0.9995) return `${significant(share, 2)} ${unit}`;
  const decimals = magnitude >= 100 || (size === 1 && Number.isInteger(share)) ? 0 : magnitude >= 10 ? 1 : 2;
  return `${fixed(share, decimals)} ${unit}`;
}

/**
 * Return a value of a metric as text, such as `1,024` or `3.20 ms`.
 * @param {number | null} value
 * @param {Metric} metric
 */
function amount(value, metric, { signed = false, withUnit = false } = {}) {
  if (value === null) return ABSENT;
  const start = (metric.isEstimate ? "~" : "") + (signed && value > 0 ? "+" : "");
  if (metric.nanoseconds) return start + scaled(value * metric.nanoseconds, TIME_SCALES);
  if (metric.bytes) return start + scaled(value * metric.bytes, SIZE_SCALES);
  const digits =
    metric.isInteger && !metric.isNoisy ? fixed(value, 0) : significant(value, metric.isNoisy ? 4 : 7);
  return start + digits + (withUnit && metric.unit ? ` ${metric.unit}` : "");
}

/**
 * Return a ratio as a signed change in percent. One that is not 1 never reads as zero.
 * @param {number | null} ratio
 */
function percent(ratio) {
  if (ratio === null) return ABSENT;
  const change = 100 * (ratio - 1);
  const [size, sign] = [Math.abs(change), change > 0 ? "+" : ""];
  if (size < 1e-10) return "0%";
  if (ratio > 0 && ratio < 0.001) return `${fixed(Math.max(change, -99.999), 3)}%`;
  if (size < 0.005) return `${sign}${significant(change, 1)}%`;
  return `${sign}${fixed(change, size < 9.995 ? 2 : size < 999.95 ? 1 : 0)}%`;
}

/**
 * Return the bounds of a ratio as changes, such as `-1.0% to +3.0%`.
 * @param {number | null | undefined} low
 * @param {number | null | undefined} high
 */
function interval(low, high) {
  if (typeof low !== "number" || typeof high !== "number") return ABSENT;
  const text = (/** @type {number} */ bound) => `${bound >= 1 ? "+" : ""}${(100 * (bound - 1)).toFixed(1)}%`;
  return [low, high].map((bound) => (bound < 100 ? text(bound) : "over 100x")).join(" to ");
}

/**
 * Return the colour of a change in a metric: good, bad, neutral without a direction, or plain for none.
 * @param {number | null} change
 * @param {Metric} metric
 */
function toneOf(change, metric) {
  if (!change) return "plain";
  return !metric.better ? "neutral" : change < 0 === (metric.better === "lower") ? "good" : "bad";
}
