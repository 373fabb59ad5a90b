"""Compares groups of sessions. `scan` and the page share these figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from otel_overthink.core.tally import Tally

FEWEST_TO_COMPARE = 5


def percentile(ordered: Sequence[int], percent: float) -> int | None:
    """By nearest rank, so that it is always a value that occurred."""
    return ordered[max(-int(-len(ordered) * percent // 100) - 1, 0)] if ordered else None


def worst_first(figures: Mapping[str, Any]) -> tuple[bool, float, float, float]:
    """A sort key for the results of `compare`."""
    rate, largest = figures["incident_rate"] or 0, figures["avg_max_block"] or 0
    return (figures["too_few"], -rate, -largest, -figures["avg_reasoning_tokens"])


def compare(tallies: Sequence[Tally]) -> dict[str, Any]:
    """Figures about text are over the sessions with a readable block, and None if there is none."""
    readable = [tally for tally in tallies if tally.total("blocks")]
    thinking = [tally for tally in tallies if tally.total("tokens") or tally.total("hidden_blocks")]

    def mean(values: list[int] | list[bool]) -> float | None:
        return sum(values) / len(values) if values else None

    return {
        "sessions": len(readable),
        "incidents": sum(tally.incident for tally in readable),
        "incident_rate": mean([tally.incident for tally in readable]),
        "avg_max_block": mean([tally.max_block for tally in readable]),
        "avg_chars": mean([tally.total("chars") for tally in readable]),
        "avg_blocks": mean([tally.total("blocks") for tally in readable]),
        "deep_rate": mean([tally.deep for tally in readable]),
        "wide_rate": mean([tally.wide for tally in readable]),
        "hidden_sessions": len(thinking) - len(readable),
        "reasoning_tokens": sum(tally.total("tokens") for tally in thinking),
        "avg_reasoning_tokens": mean([tally.total("tokens") for tally in thinking]),
        "max_reply_tokens": max((s.max_reply_tokens for tally in thinking for s in tally.shares.values()), default=0),
        "too_few": (len(readable) or len(thinking)) < FEWEST_TO_COMPARE,
    }
