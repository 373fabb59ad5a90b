"""Sorts a turn's replies into plan, execute and summary."""

from msgspec import Struct

from otel_overthink.core.records import Reply

PHASES = ("plan", "execute", "summary")
NO_PHASE = "unknown"  # a token total for a whole turn
MAX_UNDECIDED = 1_000


class Spend(Struct, array_like=True, gc=False):
    """The thinking of one reply."""

    model: str
    tokens: int
    seconds: float
    end: float


Phased = list[tuple[str, Spend]]


def spend_of(reply: Reply) -> Spend:
    """Where the log does not time the thinking, it gets its share by tokens of the reply's time."""
    if not (reply.blocks or reply.reported_tokens):
        return Spend(reply.model, 0, 0, reply.end)
    tokens = reply.tokens
    seconds = reply.timed_seconds or (reply.end - reply.start) * tokens / max(tokens, reply.output_tokens, 1)
    return Spend(reply.model, tokens, seconds, reply.end)


class Phaser(Struct, omit_defaults=True):
    """Takes finished replies in order, and gives each back as soon as its phase is certain.

    A reply after the first is `plan` only if a planning tool is still to come, so it has to wait.
    """

    begun: bool = False
    planned: bool = False
    undecided: list[Spend] = []
    maybe_summary: Spend | None = None

    def add(self, reply: Reply, planning_tools: frozenset[str]) -> Phased:
        spend = spend_of(reply)
        if reply.totals_replies:
            return [(NO_PHASE, spend)]
        if reply.stop == "error" and not spend.tokens:
            return []
        phased = self._place(self.maybe_summary) if self.maybe_summary else []
        self.maybe_summary = None
        plans = not (self.planned or planning_tools.isdisjoint(map(str.lower, reply.tools.values())))
        if plans:
            phased += [("plan", earlier) for earlier in self.undecided]
            self.undecided, self.planned, self.begun = [], True, True
        if reply.phase or plans:
            self.begun = True
            phased.append((reply.phase or "plan", spend))
        elif reply.tools:
            phased += self._place(spend)
        else:
            self.maybe_summary = spend
        return phased + self.close() if not reply.tools and reply.ends_turn else phased

    def close(self) -> Phased:
        """The turn is over."""
        phased = [("execute", spend) for spend in self.undecided]
        if self.maybe_summary:
            phased.append(("summary", self.maybe_summary))
        self.begun, self.planned, self.undecided, self.maybe_summary = False, False, [], None
        return phased

    def _place(self, spend: Spend) -> Phased:
        if not self.begun:
            self.begun = True
            return [("plan", spend)]
        if self.planned:
            return [("execute", spend)]
        self.undecided.append(spend)
        return [("execute", self.undecided.pop(0))] if len(self.undecided) > MAX_UNDECIDED else []
