"""Groups sessions for `scan`."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from otel_overthink.core.comparison import compare, percentile, worst_first
from otel_overthink.core.names import UNKNOWN
from otel_overthink.report.sessions import Summary

KEYS: dict[str, Callable[[Summary], str | None]] = {
    "model": lambda summary: summary.tally.main_model,
    "effort": lambda summary: summary.effort,
    "agent": lambda summary: summary.tally.session.agent,
    "project": lambda summary: summary.tally.session.project,
    "week": lambda summary: time.strftime("%G-W%V", time.localtime(summary.tally.start)),
}


class Group(NamedTuple):
    key: dict[str, str]
    sizes: list[int]  # of its readable blocks, in order
    figures: dict[str, Any]

    @property
    def name(self) -> str:
        return " ".join(self.key.values())

    def as_json(self) -> dict[str, Any]:
        return self.key | self.figures


def group_sessions(summaries: Sequence[Summary], by: Sequence[str]) -> list[Group]:
    """Worst first, or in order of time for weeks. Sessions with no thinking at all are left out."""
    if "effort" in by and "model" not in by:
        by = ["model", *by]  # the same "high" means different things to different vendors
    members = defaultdict(list)
    for summary in summaries:
        if summary.tally.total("tokens") or summary.tally.total("hidden_blocks"):
            members[tuple(KEYS[name](summary) or UNKNOWN for name in by)].append(summary)
    groups = []
    for key, sessions in sorted(members.items()):
        sizes = sorted(chain.from_iterable(own for summary in sessions for own in summary.sizes.values()))
        figures = compare([summary.tally for summary in sessions])
        figures |= {f"block_p{percent}": percentile(sizes, percent) for percent in (50, 95, 99)}
        groups.append(Group(dict(zip(by, key, strict=True)), sizes, figures))
    return groups if "week" in by else sorted(groups, key=lambda group: worst_first(group.figures))
