"""The work that must wait until a reply or a turn is over: its spans, its phase, and its role's policy."""

import time

from otel_overthink.core import metrics
from otel_overthink.core.phases import Phased
from otel_overthink.core.records import Reply
from otel_overthink.core.roles import Role
from otel_overthink.store import outbox
from otel_overthink.store.database import Db
from otel_overthink.store.state import TurnState, decode_turn, replies_of, save_turn
from otel_overthink.store.terms import Terms
from otel_overthink.store.totals import Totals

# The lines of one reply can arrive a moment apart.
SETTLE_SECONDS = 0.5
SLICE_SECONDS = 0.05
PAGE_TURNS = 200
PAGE_REPLIES = 2_000
# A due time further ahead than any that is ever set means that the clock went back.
_DUE = """
    SELECT turns.key, turns.state, agent FROM turns JOIN sessions ON sessions.key = session
    WHERE due <= ? OR due > ? LIMIT ?
"""


def settle(db: Db, terms: Terms, now: float) -> bool:
    """Settles due turns for a moment, and returns whether more are due."""
    deadline, totals = time.monotonic() + SLICE_SECONDS, Totals(db)
    latest = now + terms.config.active_seconds + 60
    while (due := db.execute(_DUE, (now, latest, PAGE_TURNS)).fetchall()) and time.monotonic() < deadline:
        for key, state, agent in due:
            turn = decode_turn(state)
            replies = replies_of(db, key, after=turn.settled_reply, limit=PAGE_REPLIES)
            settling = Settling(db, terms, totals, now, key, turn, agent)
            save_turn(db, key, turn, settling.run(replies, more=len(replies) == PAGE_REPLIES))
            if time.monotonic() > deadline:
                break
    totals.save()
    return bool(due)


class Settling:
    def __init__(self, db: Db, terms: Terms, totals: Totals, now: float, key: int, turn: TurnState, agent: str) -> None:
        self.db, self.config, self.totals, self.now = db, terms.config, totals, now
        self.key, self.turn, self.agent = key, turn, agent
        self.exporting = terms.export_since is not None and turn.export_from > 0
        self.role: Role | None = self.config.roles.get(turn.role)

    def run(self, replies: list[tuple[int, Reply]], *, more: bool = False) -> float | None:
        """Takes the turn's next unsettled replies with their ids, and returns when it is next due, if ever."""
        turn, now = self.turn, self.now
        if now < turn.awaits_role_until <= now + self.config.active_seconds + 60:
            return turn.awaits_role_until
        # Only a live turn has a `changed` time. Neither a record dated ahead nor the clock keeps a turn open.
        idle_at = min(turn.end, turn.changed or turn.end) + self.config.active_seconds
        idle = not now < idle_at <= now + self.config.active_seconds + 60
        quiet = not 0 <= now - turn.changed < SETTLE_SECONDS
        ended = not more and (turn.over or idle or (quiet and bool(replies) and replies[-1][1].ends_turn))
        if replies and not ended and (more or not quiet or not replies[-1][1].stop):
            replies.pop()  # it may still grow

        phased: Phased = []
        for reply_id, reply in replies:
            turn.settled_reply = reply_id
            phased += turn.phaser.add(reply, self.config.planning_tools)
            if self.role:
                self._check(self.role, reply)
            if self.exporting and reply_id >= turn.export_from:
                outbox.queue_reply(self.db, self.key, reply_id, reply)
        if ended:
            phased += turn.phaser.close()
            if self.exporting and not turn.span_queued:
                turn.span_queued = True
                outbox.queue_turn(self.db, self.key)
        self._count(phased)
        due = now if more else idle_at if quiet else now + SETTLE_SECONDS
        return None if ended else due

    def _check(self, role: Role, reply: Reply) -> None:
        verdict = role.verdict(reply)
        if verdict == "at_budget":
            self.totals.add(metrics.AT_BUDGET, (self.turn.role,))
        elif verdict:
            self._breach(verdict)

    def _breach(self, kind: str) -> None:
        self.totals.add(metrics.BREACHES, (self.turn.role, kind))
        if self.turn.live and self.now - self.turn.end < 2 * self.config.active_seconds:
            self.totals.put(metrics.LAST_BREACH, (self.turn.role, kind), self.now)

    def _count(self, phased: Phased) -> None:
        sums: dict[tuple[str, str], list[float]] = {}
        for phase, spend in phased:
            found = sums.get((phase, spend.model)) or sums.setdefault((phase, spend.model), [0, 0, 0])
            found[0] += 1
            if spend.tokens:
                found[1] += spend.tokens
                found[2] += spend.seconds
                if self.role and self.role.thinking and not self.role.may_think(phase):
                    self._breach("wrong_phase")
        for (phase, model), (replies, tokens, seconds) in sums.items():
            role = self.turn.role if self.role else self.totals.bounded("role", self.agent, self.turn.role)
            labels = (self.agent, role, phase, self.totals.bounded("model", self.agent, model))
            self.totals.add(metrics.PHASE_REPLIES, labels, replies)
            self.totals.add(metrics.PHASE_TOKENS, labels, tokens)
            self.totals.add(metrics.PHASE_SECONDS, labels, seconds)
