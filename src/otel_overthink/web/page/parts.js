// What the views share: formats, the level badge and tables.
import { h } from "./dom.js";

export const number = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
export const short = (value) => value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const percent = (share) => `${(share * 100).toFixed(2)}%`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size * 1.5) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

// Each level has a shape and a word as well as a colour.
const SHAPES = {
  ok: "M6 2a4 4 0 1 0 0 8a4 4 0 0 0 0-8",
  warn: "M6 1l5.5 10h-11z",
  alert: "M6 0l6 6l-6 6l-6-6z",
  critical: "M1 1h10v10h-10z",
};

export const shape = (level) =>
  h(`svg.shape.${level}`, { viewBox: "0 0 12 12", role: "img", "aria-label": level }, h("path", { d: SHAPES[level] }));

export const badge = (level, words = level) =>
  h(`span.badge.${level}`, null, h("span", { "aria-hidden": true }, shape(level)), words);

export const thresholdsOf = (rules, name) => Object.entries(rules.find((rule) => rule.name === name).thresholds);

export const levelOver = (thresholds, value) => thresholds.findLast(([, limit]) => value > limit)?.[0] ?? "ok";

export const panel = (title, ...children) => h("section.panel", null, h("h2", null, title), children);

export function table(name, headers, rows) {
  const head = h("thead", null, h("tr", null, headers.map((header) => h("th", { scope: "col" }, header))));
  const row = ([first, ...rest]) => h("tr", null, h("th", { scope: "row" }, first), rest.map((c) => h("td", null, c)));
  const body = h("tbody", null, rows.map(row));
  return h("div.scroll", { tabindex: 0, role: "region", "aria-label": name }, h("table", null, head, body));
}
