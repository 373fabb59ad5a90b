// What every add-on does, whichever agent it runs in. It reports how long a request has waited and how long its
// thinking is, never any text, and shows the warnings that come back. Nothing here waits or throws in the agent's path.
const SETTINGS = {};
const TICK_MS = 100;
const HEARTBEAT_MS = 1000;
const RETRY_MS = 3000;
const ASLEEP_MS = 5000; // a longer gap between two ticks is no time that the model took
const LINGER_MS = 600_000; // warnings can still come from the log, or from a sub-agent

// A pair of surrogates is one character, even if two deltas split it.
const codePoints = (text) => text.replace(/[\udc00-\udfff]/g, "").length;

// `host.post(report)` resolves to the collector's answer. `host.toast(ping)` shows a warning, and `host.line(text)`,
// if there is one, keeps a line on screen or clears it. The host calls `tick(host)` every TICK_MS.
function createReporter(agent) {
  const sessions = new Map();
  const shown = new Set();
  const started = Date.now() / 1000;
  let lastTick = Date.now();
  let pausedUntil = 0;
  let present; // the session that the line is for

  async function send(host, state) {
    Object.assign(state, { busy: true, changed: false, sentAt: Date.now() });
    const { about, chars, open, seconds } = state;
    // Once the request is over and that is known, the report only asks for warnings.
    const report = state.settled ? { session: about.session, model: "", chars: 0 } : { ...about, chars, open, seconds };
    let line; // with no answer, the old one goes
    try {
      const answer = await host.post({ agent, ...report });
      const { pings } = answer;
      line = answer.line ?? undefined;
      state.settled = !open && !state.changed;
      for (const ping of pings.filter((one) => one.at > started && !shown.has(`${one.at} ${one.text}`))) {
        shown.add(`${ping.at} ${ping.text}`);
        await host.toast(ping);
      }
    } catch {
      pausedUntil = Date.now() + RETRY_MS;
    }
    try {
      if (about.session === present) await host.line?.(line);
    } catch {}
    state.busy = false;
  }

  function update(session, change) {
    const state = sessions.get(session);
    if (state) Object.assign(state, change, { changed: true, settled: false, activeAt: Date.now() });
    return state;
  }

  return {
    // A request was sent. `about` has session, model and perhaps effort, folder and parent.
    request(about) {
      if (!about.parent) present = about.session;
      if (!sessions.has(about.session)) sessions.set(about.session, { sentAt: 0 });
      update(about.session, { about, chars: 0, seconds: 0, open: true, block: undefined });
    },

    // More thinking. `block` is anything that tells one block of a reply from the next.
    thinking(session, block, text) {
      const state = sessions.get(session);
      if (!state) return;
      const chars = (state.block === block ? state.chars : 0) + codePoints(text);
      update(session, { block, chars, open: true, seconds: state.open ? state.seconds : 0 });
    },

    // The answer or a tool call has begun, or the request ended in any way.
    answered(session) {
      if (sessions.get(session)?.open) update(session, { open: false });
    },

    tick(host) {
      const now = Date.now();
      const passed = now - lastTick > 0 && now - lastTick < ASLEEP_MS ? (now - lastTick) / 1000 : 0;
      lastTick = now;
      for (const [session, state] of sessions) {
        if (state.open) state.seconds = Math.min(state.seconds + passed, 86_400);
        else if (now - state.activeAt > LINGER_MS) sessions.delete(session);
        const due = state.changed || Math.abs(now - state.sentAt) >= HEARTBEAT_MS;
        if (due && !state.busy && (now >= pausedUntil || pausedUntil > now + RETRY_MS)) send(host, state);
      }
    },
  };
}
