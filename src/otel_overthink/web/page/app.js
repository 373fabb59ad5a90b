// Chooses the view from the address, and keeps it current.
import { h, patch } from "./dom.js";
import { models } from "./models.js";
import { now } from "./now.js";
import { session } from "./session.js";

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let timer;
let latestAsk = 0;

function route() {
  const [, name, agent, id] = location.hash.split("/");
  if (name === "session") return { view: session, url: `api/session?agent=${agent}&id=${id}`, seconds: 1 };
  if (name === "models") return { view: models, url: "api/models", seconds: 15 };
  return { view: now, url: "api/sessions", seconds: 1 };
}

function show(children) {
  const focused = document.activeElement;
  patch(main, h("main", null, children));
  // A card that moves up the list loses the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function setConnection(up, words) {
  connection.className = up ? "up" : "down";
  if (connection.textContent !== words) connection.textContent = words;
}

async function refresh() {
  clearTimeout(timer);
  const ask = ++latestAsk;
  const { view, url, seconds } = route();
  const response = await fetch(url, { signal: AbortSignal.timeout(15000) }).catch(() => null);
  const answer = await (response?.ok ? response.json() : response?.text())?.catch(() => null);
  if (ask !== latestAsk) return;
  timer = setTimeout(refresh, (answer ? Math.max(seconds, document.hidden ? 10 : 0) : 2) * 1000);
  setConnection(answer, answer ? "Live" : "Collector not reachable");
  if (!answer) return;
  show(response.ok ? view(answer) : h("section.panel.empty", null, h("h2", null, answer), h("a", { href: "#/" }, "Active sessions")));
  const level = answer.level ?? answer.sessions?.[0]?.level ?? "ok";
  document.title = level === "ok" ? "overthink" : `${level.toUpperCase()} · overthink`;
}

function navigate() {
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === (location.hash || "#/") ? "page" : "false");
  }
  refresh();
}

main.addEventListener("click", async ({ target }) => {
  const { agent, id } = target.dataset;
  if (!id) return;
  const body = JSON.stringify({ agent, id, muted: target.getAttribute("aria-pressed") !== "true" });
  await fetch("api/mute", { method: "POST", headers: { "content-type": "application/json" }, body }).catch(() => null);
  refresh();
});

const themeButton = document.querySelector("#theme");
function useTheme(theme) {
  document.documentElement.dataset.theme = theme;
  themeButton.textContent = `Theme: ${theme}`;
}
themeButton.addEventListener("click", () => {
  localStorage.theme = { auto: "dark", dark: "light", light: "auto" }[document.documentElement.dataset.theme];
  useTheme(localStorage.theme);
});
useTheme(localStorage.theme ?? "auto");

addEventListener("hashchange", () => {
  navigate();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", refresh);
navigate();
