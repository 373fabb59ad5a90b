// In OpenCode 2 a server's plugin cannot draw, so this one, in the terminal UI, asks for the warnings.
// One server can have many terminals, and each asks only about the sessions that it has open.
const ASK_MS = 400;

function setup({ data, ui }) {
  const reporter = createReporter("opencode");
  const host = { post, toast: (ping) => ui.toast.show(toastOf(ping)) };
  const timer = setInterval(() => {
    try {
      for (const { sessionID } of [ui.router.current(), ...ui.tabs.list()]) {
        if (!sessionID || data.session.status(sessionID) !== "running") continue;
        const session = data.session.root(sessionID);
        reporter.request({ session, model: "" }); // with no model, a report counts for nothing
        reporter.answered(session);
      }
    } catch {} // a later release's API must not put an error on screen
    reporter.tick(host);
  }, ASK_MS).unref();
  return () => clearInterval(timer);
}

export default { id: "otel-overthink.toasts", setup };
