"""Compares models, efforts and other groups. Each group is judged by its own replies."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import accumulate
from typing import Any, NamedTuple

from otel_overthink.count import intervals
from otel_overthink.count.events import Event, RepliesEnded
from otel_overthink.count.intervals import Estimate
from otel_overthink.count.session import SessionState
from otel_overthink.count.tally import Tally
from otel_overthink.names import UNKNOWN, undated
from otel_overthink.records import Session

FEWEST_REPLIES = 30
PERIODS = ("day", "week")
ByPeriod = dict[tuple[int, str, str, str], Tally]  # by session, model, effort and period


class Part(NamedTuple):
    """The replies of one model at one effort in one session, and perhaps in one period only."""

    session: Session
    model: str
    effort: str
    tally: Tally
    period: str = ""


class Group(NamedTuple):
    """The replies that share a key, such as a model, with a tally for each of their sessions."""

    key: dict[str, str]
    tallies: list[Tally]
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


def parts_of(states: Iterable[SessionState]) -> Iterator[Part]:
    for state in states:
        for name, model in state.models.items():
            yield from (Part(state.session, name, effort, tally) for effort, tally in model.efforts.items())


def day_of(at: float) -> str:
    return date.fromtimestamp(at).isoformat()  # noqa: DTZ012 - a person's days are local


def tally_periods(events: Iterable[Event], period_of: Callable[[float], str]) -> ByPeriod:
    """A session can last for days, so each reply counts in the period in which it ended."""
    tallies: ByPeriod = defaultdict(Tally)
    for event in events:
        if type(event) is RepliesEnded:
            for _, reply in event.replies:
                tallies[event.turn.session, reply.model, reply.effort, period_of(reply.end)].add(
                    [reply], event.turn.number
                )
    return tallies


def group_keys(by: Sequence[str]) -> Sequence[str]:
    """An effort brings its model with it, since the same "high" means different things to different vendors."""
    return ["model", *by] if "effort" in by and "model" not in by else by


def key_values(by: Sequence[str], session: Session, model: str, effort: str, day: str) -> tuple[str, ...]:
    names = {"model": model, "effort": effort, "agent": session.agent, "project": session.project, "day": day}
    if "week" in by:
        names["week"] = date.fromisoformat(day).strftime("%G-W%V")
    return tuple(names[name] or UNKNOWN for name in by)


def group_parts(
    parts: Iterable[Part], by: Sequence[str], prices: Mapping[str, float], *, dated: bool = True
) -> list[Group]:
    """The heaviest thinker first, or in order of time. Unless `dated`, a model's dated releases are one model."""
    by = group_keys(by)
    members: defaultdict[tuple[str, ...], dict[Session, Tally]] = defaultdict(dict)
    sizes: defaultdict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
    for session, model, effort, tally, day in parts:
        key = key_values(by, session, model if dated else undated(model), effort, day)
        own, priced = members[key], tally.priced(model, prices)
        own[session] = Tally.total([own[session], priced] if session in own else [priced])
        sizes[key].update(tally.sizes)
    groups = []
    for key in sorted(members):
        tallies = list(members[key].values())
        if any(tally.thought for tally in tallies):
            groups.append(Group(dict(zip(by, key, strict=True)), tallies, sizes[key], _figures(tallies, sizes[key])))
    return groups if set(PERIODS) & set(by) else sorted(groups, key=_heaviest_first)


def _heaviest_first(group: Group) -> tuple[bool, float, float]:
    """A group with too few replies goes last, unless one of them was heavy."""
    figures = group.figures
    unproven = figures["too_few"] and not figures["heavy_replies"]
    return (unproven, -(figures["tokens_per_reply"] or 0), -(figures["heavy_rate"] or 0))


def rates(tallies: Sequence[Tally]) -> dict[str, Estimate | None]:
    """Thinking, time and money for each reply and each request. Unmeasured replies are left out."""
    found = {"heavy_rate": intervals.proportion([(tally.heavy_replies, tally.measured_replies) for tally in tallies])}
    measured = [tally for tally in tallies if tally.measured_replies and tally.measurement != "unmeasured"]
    priced = [tally for tally in measured if tally.priced_tokens == tally.tokens]
    if not any(tally.priced_tokens for tally in priced):
        priced = []
    for name, figure, these in (
        ("tokens", "tokens", measured),
        ("seconds", "seconds", measured),
        ("money", "cost", priced),
    ):
        for unit, count in (("reply", "measured_replies"), ("request", "requests")):
            found[f"{name}_per_{unit}"] = intervals.mean([(getattr(one, figure), getattr(one, count)) for one in these])
    return found if measured else dict.fromkeys(found)


def _figures(tallies: list[Tally], sizes: Counter[int]) -> dict[str, Any]:
    """Figures about text are over the sessions with a readable block, and None if there is none."""
    readable, thinking = [one for one in tallies if one.blocks], [one for one in tallies if one.thought]
    total, found = Tally.total(tallies), rates(tallies)

    def mean(figure: str) -> float | None:
        return sum(getattr(tally, figure) for tally in readable) / len(readable) if readable else None

    figures = {
        "sessions": len(readable),
        "incidents": sum(tally.incident for tally in readable),
        "incident_rate": mean("incident"),
        "avg_max_block": mean("max_block"),
        "avg_chars": mean("chars"),
        "avg_blocks": mean("blocks"),
        "deep_rate": mean("deep"),
        "wide_rate": mean("wide"),
        "hidden_sessions": len(thinking) - len(readable),
        "reasoning_tokens": total.tokens,
        "avg_reasoning_tokens": total.tokens / len(thinking),
        "max_reply_tokens": total.max_reply_tokens,
        "too_few": total.measured_replies < FEWEST_REPLIES or not found["tokens_per_reply"],
        **{f"block_p{percent}": size for percent, size in percentiles(sizes, (50, 95, 99)).items()},
        "incidents_by_count_alone": sum(tally.incident_by_count_alone for tally in readable),
        "all_sessions": len(tallies),
        "replies": total.replies,
        "heavy_replies": total.heavy_replies,
        "measurement": total.measurement,
        "estimated_tokens": total.estimated_tokens,
        "unmeasured_replies": total.unmeasured_replies,
        "thinking_seconds": round(total.seconds, 3),
        "money": total.money,
        "unpriced_tokens": total.tokens - total.priced_tokens,
    }
    for name in ("tokens_per_reply", "heavy_rate"):
        figures |= dict(zip((name, f"{name}_low", f"{name}_high"), found[name] or [None] * 3, strict=True))
    return figures
