"""One session during one transaction: counts its replies, judges it, and says what to add to the totals."""

from collections import defaultdict

from msgspec.structs import replace

from otel_overthink.core import metrics
from otel_overthink.core.config import Config
from otel_overthink.core.pings import Ping, in_trouble, step_up
from otel_overthink.core.records import Reply
from otel_overthink.core.tally import Share
from otel_overthink.store.state import SessionState, Standing
from otel_overthink.store.totals import Totals

_COUNTERS = {
    "blocks": metrics.BLOCKS,
    "chars": metrics.CHARS,
    "hidden_blocks": metrics.HIDDEN_BLOCKS,
    "tokens": metrics.TOKENS,
    "tool_calls": metrics.TOOL_CALLS,
    "replies": metrics.REPLIES,
    "seconds": metrics.SECONDS,
}
_NOTHING = Share()


class Account:
    def __init__(self, key: int, state: SessionState, config: Config, now: float) -> None:
        self.key, self.state, self.tally = key, state, state.tally
        self.changed = False
        self.pings: list[Ping] = []
        self._config, self._now = config, now
        self._shares_before = {model: replace(share) for model, share in self.tally.shares.items()}
        self._class_before = self._class()
        self._sizes: defaultdict[str, list[int]] = defaultdict(list)
        self._unjudged_trouble: list[tuple[str, str]] = []
        self._trouble: list[tuple[str, str, str]] = []
        self._live = False

    def note(self, start: float, end: float, *, live: bool) -> None:
        """Call before counting something new. Only what is `live` can cause a ping."""
        state = self.state
        if not self.changed or live != self._live:
            self._judge()
            self.changed, self._live = True, live
            if state.last_at < self._now - self._config.active_seconds:
                for standing in state.standings.values():
                    standing.silence()
        self.tally.note_times(start, end)
        last_at = end if end > state.last_at else state.last_at
        state.last_at = last_at if last_at < self._now else self._now

    def count(self, reply: Reply, before: Reply | None = None) -> None:
        model = reply.model
        if model not in self.state.standings:
            model = self._place(model)
        share, standing = self.tally.shares[model], self.state.standings[model]
        if before is None:
            share.add(reply)
            self.state.model, self.state.effort = model, reply.effort
        else:
            share.revise(before, reply)
        if reply.blocks:
            # A block that grows stays in its first bucket, since a bucket must never fall.
            known = [block.key for block in before.blocks if block.chars] if before else ()
            for block in reply.blocks:
                if block.chars and block.key not in known:
                    self._sizes[model].append(block.chars)
        standing.open_since, standing.open_chars = reply.open_since, 0
        for kind in standing.watch.watch(reply, before):
            self._unjudged_trouble.append((model, kind))

    def streaming(self, model: str, chars: int, since: float) -> Standing:
        """A block is being written now. `since` is 0 once it has ended."""
        self.note(self._now, self._now, live=True)
        model = self._place(model)
        if since:
            self.state.model = model
        share, standing = self.tally.shares[model], self.state.standings[model]
        share.streamed_block = max(share.streamed_block, chars)
        standing.open_since, standing.open_chars = since, chars if since else 0
        return standing

    def mute(self, muted: bool) -> None:
        self.changed, self.state.muted = True, muted
        for standing in self.state.standings.values():
            standing.silence()

    def close(self, totals: Totals) -> None:
        self._judge()
        agent = self.tally.session.agent
        for model, share in self.tally.shares.items():
            before, labels = self._shares_before.get(model, _NOTHING), (agent, totals.bounded("model", agent, model))
            for figure, metric in _COUNTERS.items():
                gain = getattr(share, figure) - getattr(before, figure)
                if gain > 0 or before is _NOTHING:
                    totals.add(metric, labels, gain)
            if sizes := self._sizes.get(model):
                totals.observe(*labels, sizes)
        for model, kind, cause in self._trouble:
            totals.add(metrics.TROUBLE, (agent, totals.bounded("model", agent, model), kind, cause))
        if (now := self._class()) != self._class_before:
            for (main_model, incident), sign in ((self._class_before, -1), (now, 1)):
                if main_model:
                    labels = (agent, totals.bounded("model", agent, main_model))
                    totals.add(metrics.SESSIONS, labels, sign)
                    totals.add(metrics.INCIDENTS, labels, sign * incident)

    def _place(self, model: str) -> str:
        model = self.tally.place(model)
        self.state.standings.setdefault(model, Standing())
        return model

    def _class(self) -> tuple[str | None, bool]:
        return (self.tally.main_model, self.tally.incident) if self.tally.total("blocks") else (None, False)

    def _judge(self) -> None:
        """Judges all that was counted since the last call at once, so a jump over a level gives one ping."""
        session, rules = self.tally.session, self._config.rules
        for model, standing in self.state.standings.items():
            pings = []
            if (level := self.state.level(model, rules)) > standing.level:
                standing.level = level
                pings.append(step_up(session, model, self.tally.shares[model], level, rules, self._now))
            for kind in [kind for owner, kind in self._unjudged_trouble if owner == model]:
                self._trouble.append((model, kind, standing.watch.found[kind]))
                pings.append(in_trouble(session, model, kind, standing.watch.found[kind], self._now))
            if not pings:
                continue
            if self._live and not self.state.muted and not self._config.never_pings(session, model):
                self.pings += pings
                standing.last_ping = pings[-1]
            else:
                standing.silence()
        self._unjudged_trouble.clear()
