// Written by `otel-overthink install pi`; `otel-overthink uninstall pi` removes it.
//
// Reports the length of a thinking block while it streams, never its text, and shows each step up.
// No handler waits, throws or returns a value, so nothing here can delay or steer the model.
import { readFile } from "node:fs/promises";
import { request } from "node:http";

const SETTINGS = {};
const EVERY_MS = 200;
const LOG_DELAY_MS = 1000;
const RETRY_MS = 3000;

async function post(report) {
  const contact = await readFile(SETTINGS.contactFile, "utf8").then(JSON.parse, () => SETTINGS);
  const headers = { "content-type": "application/json", authorization: `Bearer ${contact.token ?? ""}` };
  const options = { method: "POST", headers, agent: false, signal: AbortSignal.timeout(RETRY_MS) };
  const response = await new Promise((resolve, reject) => {
    request(`${contact.url}/api/progress`, options, resolve)
      .on("socket", (socket) => socket.unref()) // Pi's exit does not wait for it
      .on("error", reject)
      .end(JSON.stringify(report));
  });
  return JSON.parse(Buffer.concat(await response.toArray()));
}

// A pair of surrogates is one character, even if two deltas split it.
const codePoints = (text) => text.replace(/[\udc00-\udfff]/g, "").length;

export default function (pi) {
  let block;
  let unsent = false;
  let busy = false;
  let shownUntil = Date.now() / 1000;

  async function flush() {
    unsent = true;
    if (busy) return;
    busy = true;
    unsent = false;
    let pause = EVERY_MS;
    try {
      const { report, began, ui } = block;
      const { ping } = await post({ ...report, seconds: (performance.now() - began) / 1000 });
      if (ping && ping.at > shownUntil) {
        shownUntil = ping.at;
        ui.notify(`otel-overthink (${ping.kind}) ${ping.text}`, ping.urgency === "high" ? "error" : "warning");
      }
    } catch {
      pause = RETRY_MS;
    }
    setTimeout(() => {
      busy = false;
      if (unsent) flush();
    }, pause).unref();
  }

  function close() {
    if (block?.report.open) {
      block.report.open = false;
      flush();
    }
  }

  pi.on("message_update", ({ message, assistantMessageEvent: event }, ctx) => {
    if (event.type === "thinking_start") {
      const session = ctx.sessionManager.getSessionId();
      const report = { agent: "pi", session, folder: ctx.cwd, model: message.model, chars: 0, open: true };
      block = { report, began: performance.now(), ui: ctx.ui };
      flush();
    } else if (event.type === "thinking_delta" && block) {
      block.report.chars += codePoints(event.delta);
      block.report.open = true;
      flush();
    } else {
      close(); // on some APIs, thinking_end comes only after the answer
    }
  });

  pi.on("message_end", close);

  // The last reply can still cause a step up, once the collector has read it from the log.
  pi.on("agent_end", () => {
    if (block) setTimeout(flush, LOG_DELAY_MS).unref();
  });
}
