"""`scan` for people."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from rich.console import Console
from rich.text import Text

from otel_overthink.count import intervals
from otel_overthink.count.comparison import FEWEST_REPLIES, Group, rates
from otel_overthink.count.engine import Options
from otel_overthink.count.pings import how_to_measure
from otel_overthink.count.rules import Level, Rule, Urgency
from otel_overthink.count.session import SessionState
from otel_overthink.count.tally import HEAVY_TOKENS, Tally
from otel_overthink.names import duration, undated
from otel_overthink.report import terminal
from otel_overthink.report.terminal import count, heading, level_cell, money, note, number, percent, print_table

BAR_WIDTH = 40
SHORTEST_ID = 8


def print_findings(models: Sequence[Group], chosen: Sequence[SessionState], options: Options) -> None:
    """Which model overthinks, against which, and what it cost."""
    out = terminal.console()
    if not models:
        out.print(f"No thinking in {count(len(chosen), 'session')}. `otel-overthink sources` shows where it looked.")
        return
    verdicts = [(state, state.verdict(options.rules)) for state in chosen]
    urgencies = Counter(verdict.urgency for _, verdict in verdicts)
    if ranked := [group for group in models if group.figures["tokens_per_reply"]]:
        _print_heaviest(out, ranked, Tally.total(tally for group in models for tally in group.tallies))
    unmeasured = [state for state, verdict in verdicts if not verdict.level and state.tally.unmeasured_replies]
    urgent = urgencies[Urgency.high] + urgencies[Urgency.normal]
    parts = [f"{urgent:,} overthought" + (f" ({urgencies[Urgency.high]:,} badly)" if urgencies[Urgency.high] else "")]
    parts += [f"{urgencies[Urgency.low]:,} only ran long"] if urgencies[Urgency.low] else []
    parts += [f"{len(unmeasured):,} had unmeasured thinking"] if unmeasured else []
    out.print(f"Of {count(len(chosen), 'session')}, {', '.join(parts)}.")
    for agent in sorted({state.session.agent for state in unmeasured}):
        out.print(f"To measure the thinking in {agent}, {how_to_measure(agent)}.")


def _print_heaviest(out: Console, ranked: Sequence[Group], total: Tally) -> None:
    # A few replies name the worst model only if one of them was as large as an incident.
    ranked = sorted(ranked, key=lambda group: group.figures["too_few"] and group.figures["max_reply_tokens"] <= 3_000)
    top, own = ranked[0], ranked[0].figures
    heavy = f"{percent(own['heavy_rate'])} of its replies heavy"
    line = f"{top.name} thinks most: " if len(ranked) > 1 else f"{top.name} thinks "
    out.print(Text(f"{line}{_tokens(top)} tokens per reply, with {heavy}.", "bold"))
    if other := max(ranked[1:], key=lambda group: group.figures["replies"], default=None):
        ratio = own["tokens_per_reply"] / other.figures["tokens_per_reply"]
        first, second = (rates(group.tallies)["tokens_per_reply"] for group in (other, top))
        certain = first and second and intervals.difference(first, second).low > 0
        doubt = "" if certain else f" From {count(own['all_sessions'], 'session')}, the tasks could explain that."
        against = f"{_tokens(other)} tokens, {percent(other.figures['heavy_rate'])} heavy"
        out.print(f"That is {ratio:,.1f} times {other.name} ({against}).{doubt}")
    whole = f"; all models, {_spent(total.seconds, total.money)}" if len(ranked) > 1 else ""
    out.print(f"Its thinking took {_spent(own['thinking_seconds'], own['money'])}{whole}.")


def _spent(seconds: float, cost: float | None) -> str:
    return duration(seconds) + ("" if cost is None else f" and cost {money(cost)}")


def _tokens(group: Group) -> str:
    if group.figures["tokens_per_reply"] is None:
        return "unmeasured"
    return "~" * bool(group.figures["estimated_tokens"]) + number(group.figures["tokens_per_reply"])


def _name(group: Group) -> str:
    return f"{group.name}*" if group.figures["too_few"] else group.name


def print_groups(groups: Sequence[Group]) -> None:
    out, by = terminal.console(), ", ".join(groups[0].key)
    rows, priced = [], any(group.figures["money"] is not None for group in groups)
    for group in groups:
        own = group.figures
        known = own["tokens_per_reply"] is not None
        low, high = (number(own[f"tokens_per_reply_{end}"]) for end in ("low", "high"))
        least, most = (percent(own[f"heavy_rate_{end}"]) for end in ("low", "high"))
        row = [
            _name(group),
            number(own["all_sessions"]),
            number(own["replies"]),
            _tokens(group),
            f"{low}-{high}" * known,
        ]
        row += [percent(own["heavy_rate"]), f"{least[:-1]}-{most}" * known, duration(own["thinking_seconds"]) * known]
        rows.append(row + [money(own["money"]) + "+" * bool(own["money"] and own["unpriced_tokens"])] * priced)
    heading(out, f"Thinking by {by}")
    headers = [by, "sessions", "replies", "tokens\nper reply", "95%\nrange", "heavy\nreplies", "95%\nrange", "time"]
    print_table(out, headers + ["money"] * priced, rows)
    note(out, f"heavy: over {HEAVY_TOKENS:,} tokens of thinking in one reply")
    marks = {
        f"* too few to compare: under {FEWEST_REPLIES} measured replies": "too_few",
        "~ includes hidden thinking, estimated from the output tokens": "estimated_tokens",
        "Unmeasured replies, whose thinking is hidden and has no token count, are left out.": "unmeasured_replies",
    }
    for words, figure in marks.items():
        if any(group.figures[figure] for group in groups):
            note(out, words)
    if any(group.figures["money"] and group.figures["unpriced_tokens"] for group in groups):
        note(out, "+ and more: some of the thinking has no price")
    if readable := [group for group in groups if group.sizes]:
        _print_incidents(out, by, readable)


def _print_incidents(out: Console, by: str, groups: Sequence[Group]) -> None:
    columns = {
        "sessions": "sessions",
        "avg\nlargest": "avg_max_block",
        "avg\nchars": "avg_chars",
        "avg\nblocks": "avg_blocks",
        "incidents": "incidents",
        "by count\nalone": "incidents_by_count_alone",
    }
    rows = [
        [_name(g), *(number(g.figures[key]) for key in columns.values()), percent(g.figures["incident_rate"])]
        for g in groups
    ]
    heading(out, "Incidents, in sessions with readable thinking")
    print_table(out, [by, *columns, "rate"], rows)
    note(out, "incident: a block over 12,000 chars, 100,000 chars in all, or 80 blocks")


def print_histograms(groups: Sequence[Group], rule: Rule) -> None:
    out = terminal.console()
    for group in groups:
        if group.sizes:
            sizes = ", ".join(f"p{p} {number(group.figures[f'block_p{p}'])}" for p in (50, 95, 99))
            heading(out, f"Blocks of {group.name}, in chars: {sizes}")
            _print_histogram(out, group.sizes, rule)


def _print_histogram(out: Console, sizes: Counter[int], rule: Rule) -> None:
    first = min(rule.thresholds.values(), default=math.inf)
    edges = [0, *(edge for edge in (500, 2_000) if edge < first), *rule.thresholds.values(), math.inf]
    counts = [sum(n for size, n in sizes.items() if low < size <= high) for low, high in pairwise(edges)]
    level_above = {limit: level for level, limit in rule.thresholds.items()}
    for (low, high), blocks in zip(pairwise(edges), counts, strict=True):
        level = level_above.get(int(low), Level.ok)
        span = f"over {low:,}" if high == math.inf else f"to {high:,}"
        bar = ("#" if out.options.ascii_only else "█") * math.ceil(BAR_WIDTH * blocks / max(counts))
        style = terminal.LEVEL_STYLES[level.name]
        out.print(Text.assemble(f"{span:>13} ", (f"{level.name if level else '':<8} {bar}", style), f" {blocks:,}"))


def print_worst(chosen: Sequence[SessionState], ids: Sequence[str], options: Options, top: int) -> None:
    """Each row is a session's most urgent model, with that model's own level and figures."""
    out, ranked = terminal.console(), []
    for state in chosen:
        models = [(*model.judged(options.rules)[::-1], model.tally, name) for name, model in state.models.items()]
        if models:
            ranked.append((*max(models, key=_severity), state.session))
    ranked.sort(key=_severity, reverse=True)
    rows: list[list[terminal.Cell]] = [
        [
            _short_id(session.id, ids),
            undated(name),
            session.project,
            level_cell(level.name, tally.measurement),
            urgency.json or "",
            number(tally.max_block or None),
            "~" * bool(tally.estimated_tokens) + number(tally.tokens) if tally.measurement != "unmeasured" else "-",
            duration(tally.seconds) if tally.seconds else "-",
        ]
        for urgency, level, tally, name, session in ranked[:top]
    ]
    if rows:
        heading(out, "Worst sessions")
        headers = ["id", "model", "project", "level", "urgency", "largest\nblock", "tokens", "time"]
        print_table(out, headers, rows, names=5)
        note(out, "otel-overthink inspect ID shows a session in detail")


def _severity(row: tuple[Urgency, Level, Tally, *tuple[object, ...]]) -> tuple[Urgency, Level, bool, int]:
    return row[0], row[1], row[2].measurement == "unmeasured", row[2].tokens


def _short_id(own: str, ids: Sequence[str]) -> str:
    """The shortest prefix that `inspect` resolves to this session."""
    rivals = [other for other in ids if other.startswith(own[:SHORTEST_ID]) and not other.startswith(own)]
    length = SHORTEST_ID
    while any(other.startswith(own[:length]) for other in rivals):
        length += 1
    return own if len(own) <= 20 else own[:length]
