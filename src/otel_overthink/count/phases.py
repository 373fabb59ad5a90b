"""Sorts a turn's replies into plan, execute and summary."""

from collections.abc import Iterable

from msgspec import Struct

from otel_overthink.records import Reply

PHASES = ("plan", "execute", "summary")
NO_PHASE = "unknown"  # a token total for a whole turn
MAX_UNDECIDED = 1_000


class Usage(Struct, array_like=True, gc=False):
    """The thinking of one reply."""

    model: str
    tokens: int
    seconds: float
    end: float


Phased = list[tuple[str, Usage]]


def _usage_of(reply: Reply) -> Usage:
    """Where the log does not time the thinking, the reply's time is split by tokens."""
    if not (reply.blocks or reply.reported_tokens):
        return Usage(reply.model, 0, 0, reply.end)
    tokens = reply.tokens
    seconds = reply.timed_seconds or (reply.end - reply.start) * tokens / max(tokens, reply.output_tokens, 1)
    return Usage(reply.model, tokens, seconds, reply.end)


class PhaseTracker(Struct, omit_defaults=True):
    """Takes finished replies in order, and gives each back as soon as its phase is certain.

    A reply after the first is `plan` only if a planning tool is still to come, so it has to wait.
    """

    begun: bool = False
    planned: bool = False
    undecided: list[Usage] = []
    maybe_summary: Usage | None = None

    def sort(self, replies: Iterable[Reply], planning_tools: frozenset[str], *, last: bool) -> Phased:
        """Pass `last` with the turn's last replies."""
        phased = [one for reply in replies for one in self._add(reply, planning_tools)]
        return phased + self._close() if last else phased

    def _add(self, reply: Reply, planning_tools: frozenset[str]) -> Phased:
        usage = _usage_of(reply)
        if reply.totals_replies:
            return [(NO_PHASE, usage)]
        if reply.stop == "error" and not usage.tokens:
            return []
        phased = self._place(self.maybe_summary) if self.maybe_summary else []
        self.maybe_summary = None
        plans = not (self.planned or planning_tools.isdisjoint(map(str.lower, reply.tools.values())))
        if plans:
            phased += [("plan", earlier) for earlier in self.undecided]
            self.undecided, self.planned, self.begun = [], True, True
        if reply.phase or plans:
            self.begun = True
            phased.append((reply.phase or "plan", usage))
        elif reply.tools:
            phased += self._place(usage)
        else:
            self.maybe_summary = usage
        return phased + self._close() if not reply.tools and reply.ends_turn else phased

    def _close(self) -> Phased:
        phased = [("execute", usage) for usage in self.undecided]
        if self.maybe_summary:
            phased.append(("summary", self.maybe_summary))
        self.begun, self.planned, self.undecided, self.maybe_summary = False, False, [], None
        return phased

    def _place(self, usage: Usage) -> Phased:
        if not self.begun:
            self.begun = True
            return [("plan", usage)]
        if self.planned:
            return [("execute", usage)]
        self.undecided.append(usage)
        return [("execute", self.undecided.pop(0))] if len(self.undecided) > MAX_UNDECIDED else []
