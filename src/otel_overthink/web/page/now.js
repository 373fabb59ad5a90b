// Active sessions, worst first.
import { card } from "./card.js";
import { h } from "./dom.js";
import { badge, count, stateOf } from "./parts.js";

function empty({ ready, sources, active_minutes }) {
  const following = sources.filter((source) => source.logs).map(({ agent, logs }) => `${agent} (${count(logs, "log")})`);
  const step = (command, what) => h("li", null, h("code", null, `otel-overthink ${command}`), h("span", null, what));
  return h("section.panel.empty", null,
    h("h2", null, !ready ? "Reading your history…" : sources.some((source) => !source.up) ? "No session in sight" : following.length ? "All quiet" : "No agent logs found yet"),
    h("p", null,
      following.length ? `Following ${following.join(", ")}. ` : "",
      `A session appears here with its next record, and stays for ${active_minutes} minutes after its last.`),
    h("ul", null,
      step("demo", "plays a calm, a deep and a wide session"),
      step("sources", "shows where it looks for logs"),
      step("install", "warns inside your agents, while the model still thinks")));
}

export function now(data) {
  const { sessions, rules, omitted } = data;
  const tally = ["critical", "alert", "warn", "unmeasured", "ok"].map((level) => {
    const found = sessions.filter((session) => stateOf(session) === level).length;
    return found > 0 && badge(level, `${found} ${level}`);
  });
  const down = data.sources.filter((source) => !source.up).map((source) => source.agent);
  return [
    h("div.title", null, h("h1", null, "Active sessions"), tally),
    down.length > 0 && h("p.trouble", { "data-key": "down" },
      `Some logs of ${down.join(", ")} cannot be read or understood, so its sessions may be missing here. `, h("code", null, "otel-overthink sources"), " names the cause."),
    sessions.length ? sessions.map((session) => card(session, rules)) : empty(data),
    omitted > 0 && h("p.note", null, `${omitted} more are left out, by max_sessions in the config.`),
  ];
}
