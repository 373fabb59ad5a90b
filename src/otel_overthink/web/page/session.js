// One session's blocks, by user request.
import { card } from "./card.js";
import { h } from "./dom.js";
import { count, duration, levelOver, number, panel, percent, shape, short, table, thresholdsOf } from "./parts.js";

const [TOP, BOTTOM] = [24, 260];
const FEWEST_SLOTS = 12;
const HEADROOM = 6; // times the highest threshold; a taller scale would run the thresholds' labels together

function timeline(requests, rules) {
  // Chars where there is any text. A session of hidden reasoning is drawn in tokens.
  const readable = requests.some((request) => request.blocks.some((block) => block.chars));
  const thresholds = thresholdsOf(rules, readable ? "block_chars" : "reply_tokens");
  const sizeOf = (block) => block.chars ?? block.tokens * (readable ? 4 : 1);
  const blocks = requests.flatMap((request) => request.blocks);
  const largest = Math.max(...blocks.map(sizeOf), thresholds[0]?.[1] ?? 1);
  const tallest = Math.min(largest, (thresholds.at(-1)?.[1] ?? Infinity) * HEADROOM);
  const y = (size) => BOTTOM - Math.sqrt(Math.min(size / tallest, 1)) * (BOTTOM - TOP);
  const slots = Math.max(blocks.length, FEWEST_SLOTS);

  const bars = blocks.map((block, index) => {
    const size = sizeOf(block);
    const level = levelOver(thresholds, readable ? (block.chars ?? 0) : size + 1); // tokens fire at a threshold
    const box = { x: percent((index + 0.14) / slots), width: percent(0.72 / slots), y: y(size), height: BOTTOM - y(size) };
    const words = block.chars ? count(block.chars, "char") : `hidden, ${count(block.tokens, "token")}`;
    return h(`rect.fill.${level}${readable && !block.chars ? ".hidden" : ""}`, box, h("title", null, `${block.model}: ${words}`));
  });
  let before = 0;
  const dividers = requests.map((request) => {
    const x = percent(before / slots);
    const share = request.blocks.length / slots;
    before += request.blocks.length;
    const words = `${share > 0.1 ? "Request " : ""}${request.request}`;
    return share > 0 && [h("line.grid", { x1: x, x2: x, y1: 0, y2: BOTTOM }), share > 0.02 && h("text.start", { x, dx: 6, y: 12 }, words)];
  });
  const lines = thresholds.filter(([, limit]) => limit <= tallest).map(([level, limit]) => [
    h("line.limit", { x1: 0, x2: "100%", y1: y(limit), y2: y(limit) }),
    h("text.start", { x: "100%", dx: 8, y: y(limit) + 4 }, `${level} ${short(limit)}`),
  ]);
  const about = `${count(blocks.length, "block")} in order, in ${readable ? "chars" : "tokens"} on a square-root scale`;
  const mixed = readable && blocks.some((block) => !block.chars);
  return [
    h("div.timeline", null, h("svg", { height: BOTTOM + 1, role: "img", "aria-label": about },
      dividers, bars, lines, h("line.grid", { x1: 0, x2: "100%", y1: BOTTOM, y2: BOTTOM }))),
    h("p.note", null,
      `${about}${largest > tallest ? ` that ends at ${number(tallest)}` : ""}.`,
      mixed && " Pale bars are hidden reasoning, at four chars to a token."),
  ];
}

function requestRow(request, thresholds) {
  const level = levelOver(thresholds, request.max_block);
  const started = new Date(request.start * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return [
    [`${request.request}`, h("small", null, started)],
    ...[request.block_count, request.chars, request.avg_block || null].map(number),
    [level !== "ok" && shape(level), number(request.max_block || null)],
    { unmeasured: "?", measured: number(request.tokens) }[request.measurement] ?? `~${number(request.tokens)}`,
    number(request.tool_calls),
    duration(request.thinking_seconds),
    duration(request.seconds),
  ];
}

export function session(data) {
  const { requests, rules } = data;
  const headers = ["Request", "Blocks", "Chars", "Average", "Largest", "Tokens", "Tool calls", "Thinking", "Time"];
  const thresholds = thresholdsOf(rules, "block_chars");
  return [
    h("div.title", null, h("h1", null, "Session"), h("code", null, data.id)),
    card(data, rules),
    panel("Blocks by request",
      requests.length > 0 && timeline(requests, rules),
      requests.length > 0 && table("Requests", headers, requests.map((one) => requestRow(one, thresholds))),
      h("p.note", null,
        data.replies_left_out > 0 && `${number(data.replies_left_out)} earlier replies are not shown. `,
        h("code", null, "otel-overthink inspect ID"), " shows the whole session.")),
  ];
}
