// What the views share: formats, the level badge and tables.
import { h } from "./dom.js";

export const number = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
export const short = (value) => value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const percent = (share) => `${(share * 100).toFixed(2)}%`;
export const count = (value, noun, nouns = `${noun}s`) => `${number(value)} ${value === 1 ? noun : nouns}`;
export const money = (value) => (value == null ? "–" : value.toFixed(value < 1 ? 4 : 2));

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size * 1.5) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

// Each level has a shape and a word as well as a colour.
const SHAPES = {
  ok: "M6 2a4 4 0 1 0 0 8a4 4 0 0 0 0-8",
  warn: "M6 1l5.5 10h-11z",
  alert: "M6 0l6 6l-6 6l-6-6z",
  unmeasured: "M6 1a5 5 0 1 0 0 10a5 5 0 0 0 0-10m0 2a3 3 0 1 1 0 6a3 3 0 0 1 0-6",
  critical: "M1 1h10v10h-10z",
};

export const shape = (level) =>
  h(`svg.shape.${level}`, { viewBox: "0 0 12 12", role: "img", "aria-label": level }, h("path", { d: SHAPES[level] }));

export const badge = (level, words = level) =>
  h(`span.badge.${level}`, null, h("span", { "aria-hidden": true }, shape(level)), words);

// What could not be measured is never a green ok.
export const stateOf = ({ level, measurement }) => (level === "ok" && measurement.includes("unmeasured") ? "unmeasured" : level);

export const verdict = (one) => [
  badge(stateOf(one), stateOf(one) === "unmeasured" ? one.measurement : one.level),
  one.urgency && h(`span.urgency.${one.urgency}`, null, one.urgency === "low" ? "long session" : `${one.urgency} urgency`),
];

export const undated = (model) => model.replace(/[-@]20\d\d-?[01]\d-?[0-3]\d$/, "");

export const thresholdsOf = (rules, name) => Object.entries(rules.find((rule) => rule.name === name).thresholds);

export const levelOver = (thresholds, value) => thresholds.findLast(([, limit]) => value > limit)?.[0] ?? "ok";

export const panel = (title, ...children) => h("section.panel", null, h("h2", null, title), children);

export function table(name, headers, rows) {
  const head = h("thead", null, h("tr", null, headers.map((header) => h("th", { scope: "col" }, header))));
  const row = ([first, ...rest]) => h("tr", null, h("th", { scope: "row" }, first), rest.map((c) => h("td", null, c)));
  const body = h("tbody", null, rows.map(row));
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": name }, h("table", null, head, body));
}
