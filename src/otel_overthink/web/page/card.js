// One session against its thresholds.
import { h } from "./dom.js";
import { count, duration, money, number, percent, shape, short, stateOf, undated, verdict } from "./parts.js";

const NAMES = {
  block_chars: ["Largest block", "chars"],
  reply_tokens: ["Largest reply", "tokens"],
  session_blocks: ["Blocks", ""],
  session_chars: ["All thinking", "chars"],
  window_tokens: ["Peak of 20 replies", "tokens"],
};

const HIDDEN = {
  measured: "Thinking is hidden, so it is judged by its token count",
  estimated: "Thinking is hidden; ~ marks an estimate from the output tokens",
  "partly unmeasured": "Thinking is hidden; ~ marks an estimate from the output tokens",
  unmeasured: "Thinking is hidden, and has no token count",
};

function meter(rule, { value, level }, measurement) {
  const [name, unit] = NAMES[rule.name];
  const estimated = unit === "tokens" && measurement !== "measured";
  const shown = measurement === "unmeasured" ? "?" : `${estimated ? "~" : ""}${number(value)}`;
  const thresholds = Object.entries(rule.thresholds);
  const full = Math.max(...Object.values(rule.thresholds), 0) * 1.15 || Infinity;
  const limits = thresholds.map(([step, limit]) => `${step} ${number(limit)}`).join(", ") || "rule off";
  const tick = ([, limit]) => {
    const x = percent(limit / full);
    return [h("line.tick", { x1: x, x2: x, y1: 0, y2: 12 }), h("text", { x, y: 25 }, short(limit))];
  };
  return h(`div.meter.${level}`, null,
    h("div.name", null, name),
    h("div.value", null, level !== "ok" && shape(level), shown, h("small", null, unit)),
    h("svg", { height: 27, role: "img", "aria-label": `Thresholds: ${limits}` },
      h("title", null, limits),
      h("rect.track", { y: 3, width: "100%", height: 6, rx: 3 }),
      h("rect.fill", { y: 3, width: percent(Math.min(value / full, 1)), height: 6, rx: 3 }),
      thresholds.map(tick)));
}

function latest(share) {
  if (share.open_seconds !== null) {
    const size = share.open_chars ? `, ${count(share.open_chars, "char")} so far` : "";
    return h("span.thinking", null, `${share.open_chars ? "Thinking" : "Thinking, or waiting,"} for ${duration(share.open_seconds)}${size}`);
  }
  if (share.last_block) return h("span", null, `Latest block: ${count(share.last_block, "char")}`);
  return h("span", null, share.hidden_blocks || share.unmeasured_replies ? HIDDEN[share.measurement] : "No thinking yet");
}

const troubleLine = ({ kind, what, cause, advice }) =>
  h("p.trouble", null, h("b", null, kind.replace("_", " ")), ` ${what} (${cause.replace("_", " ")}). ${advice}`);

const improvementLine = ({ model, effort, tokens_before, tokens_after }) =>
  h("p.worked", null, h("b", null, "The switch worked."),
    ` With ${undated(model)}${effort && ` (${effort})`}, thinking fell from ${number(tokens_before)} to ${number(tokens_after)} tokens a reply.`,
    " The level stays, as a record.");

function modelRow(share, session, rules) {
  const inUse = share.model === session.model;
  return h("div.share", null,
    session.shares.length > 1 && h("h3", null, verdict(share), undated(share.model), inUse && h("small", null, "in use")),
    h("div.meters", null, Object.keys(NAMES).map((name) => meter(rules.find((r) => r.name === name), share.figures[name], share.measurement))),
    share.trouble.map(troubleLine),
    share.unmeasured_replies > 0 && h("p.trouble", null,
      `The thinking of ${count(share.unmeasured_replies, "reply", "replies")} is unmeasured. To measure it, ${session.how_to_measure}.`),
    inUse && h("p.foot", null,
      latest(share),
      share.never_pings && h("span", null, "The config turns its pings off"),
      share.advice && !session.improvement && h("span.advice", null, share.advice)));
}

export function card(session, rules) {
  const { agent, id, muted } = session;
  const switched = session.level_model && session.level_model !== session.model;
  const facts = [
    agent === "otlp" ? "received as spans" : session.parent_id ? `${agent} sub-agent` : agent,
    switched && `now on ${undated(session.model)}`,
    session.effort && `effort ${session.effort}`,
    session.thinking_seconds >= 1 && `${duration(session.thinking_seconds)} of thinking`,
    session.money && `cost ${money(session.money)}`,
    session.idle_seconds < 5 ? "just now" : `${duration(session.idle_seconds)} ago`,
  ];
  const title = [undated(session.level_model || session.model || "no reply yet"), session.project && [h("small", null, " in "), session.project]];
  return h(`article.card.${stateOf(session)}`, { "data-key": `${agent}/${id}` },
    h("div.head", null,
      verdict(session),
      h("h2", null, h("a", { href: `#/session/${agent}/${encodeURIComponent(id)}` }, title)),
      h("span.facts", null, facts.filter(Boolean).join(" · ")),
      h("button", { type: "button", "aria-pressed": muted, "data-agent": agent, "data-id": id }, muted ? "Muted" : "Mute")),
    session.improvement && improvementLine(session.improvement),
    session.shares.map((share) => modelRow(share, session, rules)));
}
