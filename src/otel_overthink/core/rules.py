"""The five rules and their default thresholds. Alert rules, dashboards, the page and the docs derive from these."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from otel_overthink.core.tally import WINDOW_REPLIES, Share

ADVICE = "Switch model; failing that, lower the effort if it can be lowered."
QUIET_HINT = "Long sessions reach this count too: --preset quiet never warns on the count alone."


class Level(IntEnum):
    ok = 0
    warn = 1
    alert = 2
    critical = 3


STEPS = (Level.warn, Level.alert, Level.critical)


class Rule(Struct, frozen=True):
    name: str
    shape: str
    figure: str  # the attribute of Share that it judges
    unit: str
    thresholds: dict[Level, int]
    over: bool = False  # fires above a threshold instead of at it
    min_chars: int = 0  # silent until the share has this many chars

    def value(self, share: Share) -> int:
        value: int = getattr(share, self.figure)
        return value

    def level(self, share: Share) -> Level:
        value, reached = self.value(share) - self.over, Level.ok
        for level, limit in self.thresholds.items():
            if value >= limit and level > reached and share.chars >= self.min_chars:
                reached = level
        return reached

    def describe(self, share: Share, level: Level) -> str:
        return f"{self.value(share):,} {self.unit} (threshold {self.thresholds[level]:,})"


def _steps(*limits: int) -> dict[Level, int]:
    return dict(zip(STEPS, limits, strict=False))


_DEFAULTS = (
    Rule("block_chars", "deep", "largest_block", "chars in one block", _steps(5_000, 8_000, 12_000), over=True),
    Rule("session_blocks", "wide", "blocks", "blocks in the session", _steps(50, 80)),
    Rule("session_chars", "wide", "chars", "chars in the session", _steps(50_000, 100_000)),
    Rule("reply_tokens", "deep", "max_reply_tokens", "tokens in one reply", _steps(4_000, 8_000, 12_000)),
    Rule("window_tokens", "wide", "max_window_tokens", f"tokens in {WINDOW_REPLIES} replies", _steps(20_000, 30_000)),
)
Rules = dict[str, Rule]
DEFAULT_RULES: Rules = {rule.name: rule for rule in _DEFAULTS}
PRESETS: dict[str, Rules] = {
    "default": DEFAULT_RULES,
    "quiet": DEFAULT_RULES | {"session_blocks": replace(DEFAULT_RULES["session_blocks"], min_chars=50_000)},
}


def level_of(rules: Rules, *shares: Share) -> Level:
    return max((rule.level(share) for rule in rules.values() for share in shares), default=Level.ok)


def rules_at(rules: Rules, share: Share, level: Level) -> list[Rule]:
    return [rule for rule in rules.values() if level and rule.level(share) == level]


def advice_for(reached: Iterable[Rule]) -> str:
    count_alone = [(rule.name, rule.min_chars) for rule in reached] == [("session_blocks", 0)]
    return f"{ADVICE} {QUIET_HINT}" if count_alone else ADVICE
