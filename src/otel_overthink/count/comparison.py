"""Compares models, efforts and other groups. Each group is judged by its own replies."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from otel_overthink.count.session import SessionState
from otel_overthink.count.tally import Tally
from otel_overthink.names import UNKNOWN

FEWEST_TO_COMPARE = 5


class Group(NamedTuple):
    """The replies that share a key, such as a model."""

    key: dict[str, str]
    sizes: Counter[int]  # of its readable blocks
    figures: dict[str, Any]

    @property
    def name(self) -> str:
        return " ".join(self.key.values())

    def as_json(self) -> dict[str, Any]:
        return self.key | self.figures


def percentiles(counts: Counter[int], percents: Iterable[int]) -> dict[int, int | None]:
    """By nearest rank, so that each is a value that occurred."""
    values = sorted(counts)
    ranks = list(accumulate(counts[value] for value in values))
    return {p: values[bisect_left(ranks, ranks[-1] * p / 100)] if values else None for p in percents}


def group_sessions(
    states: Iterable[SessionState], by: Sequence[str], takes_model: Callable[[str], bool] = lambda _: True
) -> list[Group]:
    """Worst first, or in order of time for weeks. What has no thinking at all is left out."""
    if "effort" in by and "model" not in by:
        by = ["model", *by]  # the same "high" means different things to different vendors
    members: defaultdict[tuple[str, ...], list[Tally]] = defaultdict(list)
    sizes: defaultdict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
    for state in states:
        week = time.strftime("%G-W%V", time.localtime(state.start))
        names = {"agent": state.session.agent, "project": state.session.project, "week": week}
        parts: defaultdict[tuple[str, ...], Tally] = defaultdict(Tally)
        for model in filter(takes_model, state.models):
            for effort, tally in state.models[model].efforts.items():
                names |= {"model": model, "effort": effort}
                parts[key := tuple(names[name] or UNKNOWN for name in by)].include(tally)
                sizes[key].update(tally.sizes)
        for key, tally in parts.items():
            if tally.thought:
                members[key].append(tally)
    groups = [Group(dict(zip(by, k, strict=True)), sizes[k], _compare(members[k], sizes[k])) for k in sorted(members)]
    return groups if "week" in by else sorted(groups, key=_worst_first)


def _worst_first(group: Group) -> tuple[bool, float, float, float]:
    figures = group.figures
    rate, largest = figures["incident_rate"] or 0, figures["avg_max_block"] or 0
    return (figures["too_few"], -rate, -largest, -figures["avg_reasoning_tokens"])


def _compare(tallies: list[Tally], sizes: Counter[int]) -> dict[str, Any]:
    """Takes a tally for each session. Figures about text are over those with a readable block, or None."""
    readable, total = [tally for tally in tallies if tally.blocks], Tally.total(tallies)

    def mean(figure: str) -> float | None:
        return sum(getattr(tally, figure) for tally in readable) / len(readable) if readable else None

    return {
        "sessions": len(readable),
        "incidents": sum(tally.incident for tally in readable),
        "incident_rate": mean("incident"),
        "avg_max_block": mean("max_block"),
        "avg_chars": mean("chars"),
        "avg_blocks": mean("blocks"),
        "deep_rate": mean("deep"),
        "wide_rate": mean("wide"),
        "hidden_sessions": len(tallies) - len(readable),
        "reasoning_tokens": total.tokens,
        "avg_reasoning_tokens": total.tokens / len(tallies),
        "max_reply_tokens": total.max_reply_tokens,
        "too_few": (len(readable) or len(tallies)) < FEWEST_TO_COMPARE,
    } | {f"block_p{percent}": size for percent, size in percentiles(sizes, (50, 95, 99)).items()}
