"""The five rules and their default thresholds. Alert rules, dashboards, the page and the docs derive from these."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

WINDOW_REPLIES = 20
ADVICE = "Switch model; failing that, lower the effort if it can be lowered."
QUIET_HINT = "Long sessions reach this count too: --preset quiet never warns on the count alone."


class Level(IntEnum):
    """How far a model has gone."""

    ok = 0
    warn = 1
    alert = 2
    critical = 3


STEPS = (Level.warn, Level.alert, Level.critical)


class Figures(NamedTuple):
    """What the rules judge of one model in one session. Each figure is named after its rule."""

    block_chars: int = 0
    session_blocks: int = 0
    session_chars: int = 0
    reply_tokens: int = 0
    window_tokens: int = 0


class Rule(Struct, frozen=True):
    """The thresholds for one figure."""

    name: str
    shape: str
    unit: str
    thresholds: dict[Level, int]
    over: bool = False  # fires above a threshold instead of at it
    min_chars: int = 0  # silent until the model has thought this many chars

    def value(self, figures: Figures) -> int:
        value: int = getattr(figures, self.name)
        return value

    def level(self, figures: Figures) -> Level:
        return self.level_at(self.value(figures)) if figures.session_chars >= self.min_chars else Level.ok

    def level_at(self, value: int) -> Level:
        return max((level for level, limit in self.thresholds.items() if value - self.over >= limit), default=Level.ok)


def _steps(*limits: int) -> dict[Level, int]:
    return dict(zip(STEPS, limits, strict=False))


_DEFAULTS = (
    Rule("block_chars", "deep", "chars in one block", _steps(5_000, 8_000, 12_000), over=True),
    Rule("session_blocks", "wide", "blocks in the session", _steps(50, 80)),
    Rule("session_chars", "wide", "chars in the session", _steps(50_000, 100_000)),
    Rule("reply_tokens", "deep", "tokens in one reply", _steps(4_000, 8_000, 12_000)),
    Rule("window_tokens", "wide", f"tokens in {WINDOW_REPLIES} replies", _steps(20_000, 30_000)),
)
Rules = dict[str, Rule]
DEFAULT_RULES: Rules = {rule.name: rule for rule in _DEFAULTS}
PRESETS: dict[str, Rules] = {
    "default": DEFAULT_RULES,
    "quiet": DEFAULT_RULES | {"session_blocks": replace(DEFAULT_RULES["session_blocks"], min_chars=50_000)},
}


def level_of(rules: Rules, figures: Figures) -> Level:
    return max(rule.level(figures) for rule in rules.values())


def rules_at(rules: Rules, figures: Figures, level: Level) -> list[Rule]:
    return [rule for rule in rules.values() if level and rule.level(figures) == level]


def describe(reached: Iterable[Rule], figures: Figures, level: Level) -> str:
    return "; ".join(f"{r.value(figures):,} {r.unit} (threshold {r.thresholds[level]:,})" for r in reached)


def advice_for(reached: Iterable[Rule]) -> str:
    count_alone = [(rule.name, rule.min_chars) for rule in reached] == [("session_blocks", 0)]
    return f"{ADVICE} {QUIET_HINT}" if count_alone else ADVICE


def block_edges(rules: Rules) -> list[int]:
    """The histogram's buckets. The default thresholds always stay edges, so that any hosts can be summed."""
    thresholds = (*rules["block_chars"].thresholds.values(), *DEFAULT_RULES["block_chars"].thresholds.values())
    return sorted({100, 250, 500, 1_000, 2_000, 3_000, 20_000, 30_000, 60_000, 100_000, 250_000, 10**6, *thresholds})
