// A ping as both versions of OpenCode take a toast.
const toastOf = (ping) => ({
  title: `otel-overthink (${ping.kind})`,
  message: ping.text,
  variant: ping.urgency === "high" ? "error" : "warning",
  duration: 15_000,
});
