// The models in the stored history, side by side.
import { h } from "./dom.js";
import { count, duration, levelOver, money, number, panel, percent, short, table, thresholdsOf } from "./parts.js";

const [TOP, BOTTOM] = [18, 118];
const rate = (share) => (share === null ? "–" : `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`);

function tokensBar(model, most) {
  if (model.tokens_per_reply === null) return "unmeasured";
  const bar = h("svg.rate", { width: 90, height: 8, "aria-hidden": true },
    h("rect.track", { width: "100%", height: 8, rx: 4 }),
    h("rect.fill.ok", { width: percent(model.tokens_per_reply / most), height: 8, rx: 4 }));
  const range = h("small", null, `${number(model.tokens_per_reply_low)}–${number(model.tokens_per_reply_high)}`);
  return [`${model.estimated_tokens ? "~" : ""}${number(model.tokens_per_reply)}`, range, bar];
}

function histogram(model, edges, thresholds) {
  const step = Math.log(edges.at(-1) / edges[0]) / (edges.length - 1);
  const x = (size) => percent(Math.min((Math.log(size / edges[0]) / step + 1) / edges.length, 1));
  const most = Math.max(...model.histogram);
  const bars = model.histogram.map((blocks, index) => {
    const height = Math.sqrt(blocks / most) * (BOTTOM - TOP);
    const box = { x: percent((index + 0.08) / edges.length), width: percent(0.84 / edges.length), y: BOTTOM - height, height };
    const from = edges[index - 1] ?? 0;
    return h(`rect.fill.${levelOver(thresholds, from)}`, box, h("title", null, `From ${number(from + 1)} chars: ${count(blocks, "block")}`));
  });
  const lines = thresholds.map(([level, limit]) => [
    h("line.limit", { x1: x(limit), x2: x(limit), y1: TOP - 4, y2: BOTTOM }),
    h("text", { x: x(limit), y: 9 }, level[0].toUpperCase()),
  ]);
  const summary = [50, 95, 99].map((p) => `p${p} ${number(model[`block_p${p}`])}`).join(" · ");
  return h("figure", null,
    h("figcaption", null, h("b", null, model.model), h("small", null, summary)),
    h("svg", { height: BOTTOM + 20, role: "img", "aria-label": `Block sizes: ${summary}` },
      bars, lines, h("line.grid", { x1: 0, x2: "100%", y1: BOTTOM, y2: BOTTOM }),
      [100, 1000, 10000].map((size) => h("text", { x: x(size), y: BOTTOM + 16 }, short(size)))));
}

const nameOf = (model) => [model.model, model.too_few && h("small", null, "too few to compare")];

const rankingRow = (model, most) => [
  nameOf(model),
  ...[model.all_sessions, model.replies].map(number),
  tokensBar(model, most),
  [rate(model.heavy_rate), model.heavy_rate !== null && h("small", null, `${rate(model.heavy_rate_low)}–${rate(model.heavy_rate_high)}`)],
  model.tokens_per_reply === null ? "–" : duration(model.thinking_seconds),
  money(model.money),
];

const incidentRow = (model) => [
  nameOf(model),
  ...[model.sessions, model.incidents, model.incidents_by_count_alone].map(number),
  rate(model.incident_rate),
  ...[model.avg_max_block, model.avg_chars, model.avg_blocks].map(number),
];

export function models({ ranking: models, edges, rules }) {
  const title = h("div.title", null, h("h1", null, "Models"));
  if (!models.length) {
    return [title, h("section.panel.empty", null, h("h2", null, "No thinking stored yet"), h("p", null, "Models are compared here once they have sessions."))];
  }
  const headers = ["Model", "Sessions", "Incidents", "By count alone", "Rate", "Largest block", "Chars", "Blocks"];
  const most = Math.max(...models.map((model) => model.tokens_per_reply), 1);
  const readable = models.filter((model) => model.block_p50);
  const thresholds = thresholdsOf(rules, "block_chars");
  const legend = thresholds.map(([level, limit]) => `${level[0].toUpperCase()} is ${level} at ${number(limit)}`).join(", ");
  return [
    title,
    panel("Thinking for each reply",
      table("Models", ["Model", "Sessions", "Replies", "Tokens", "Heavy replies", "Time", "Money"], models.map((model) => rankingRow(model, most))),
      h("p.note", null,
        "Small figures are 95% ranges. A heavy reply has over 1,250 tokens of thinking. ",
        "~ includes hidden thinking, estimated from the output tokens.")),
    readable.length > 0 && panel("Incidents, in sessions with readable thinking",
      table("Incidents", headers, readable.map(incidentRow)),
      h("p.note", null,
        "An incident has a block over 12,000 chars, 100,000 chars in all, or 80 blocks. ",
        "The last three columns are averages for a session.")),
    readable.length > 0 && panel("Block sizes, in chars",
      h("div.figures", null, readable.map((model) => histogram(model, edges, thresholds))),
      h("p.note", null, `Sizes are on a log scale and counts on a square-root scale. ${legend}${legend && "."}`)),
  ];
}
