"""What each role may think."""

from typing import Literal

from msgspec import Struct

from otel_overthink.count.phases import NO_PHASE, PHASES, Phased
from otel_overthink.records import Reply

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
BREACHES = {
    "thought_when_off": "thought although its thinking is off",
    "over_budget": "thought past its token budget",
    "wrong_phase": "thought in a phase that may not think",
}
# Providers stop a few tokens short of a budget.
AT_BUDGET = 0.98
PLANNING_TOOLS = (
    "create_plan",
    "exitplanmode",
    "exit_plan_mode",
    "plan",
    "settodolist",
    "taskcreate",
    "todo_write",
    "todowrite",
    "update_plan",
    "write_todos",
)


class Role(Struct, frozen=True):
    """The policy for one agent of an application."""

    thinking: bool = True
    budget: int | None = None
    phases: tuple[str, ...] = PHASES
    effort: Effort | None = None  # what to ask of an API that has no token budget

    def may_think(self, phase: str) -> bool:
        return self.thinking and (phase in self.phases or phase not in PHASES)

    def excess(self, phase: str, tokens: int) -> int:
        """The tokens of a reply that the policy would have cut."""
        if not self.may_think(phase):
            return tokens
        return max(tokens - self.budget, 0) if self.budget and phase != NO_PHASE else 0

    def verdicts(self, replies: list[Reply], phased: Phased) -> list[str]:
        """A kind of breach, or `at_budget`, for each reply that earns one."""
        wrong = sum(self.thinking and usage.tokens > 0 and not self.may_think(phase) for phase, usage in phased)
        return [*filter(None, map(self._verdict, replies)), *["wrong_phase"] * wrong]

    def _verdict(self, reply: Reply) -> str | None:
        if not self.thinking:
            return "thought_when_off" if reply.blocks or reply.tokens else None
        if self.budget is None or reply.totals_replies:
            return None
        # The provider enforces a budget in its own tokens, so its count beats an estimate from chars.
        tokens = reply.reported_tokens or reply.tokens
        if tokens > self.budget:
            return "over_budget"
        return "at_budget" if tokens >= self.budget * AT_BUDGET else None
