"""`scan` for people."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from rich.console import Console
from rich.text import Text

from otel_overthink.count.comparison import FEWEST_TO_COMPARE, Group
from otel_overthink.count.rules import Level, Rule, Rules
from otel_overthink.count.session import SessionState
from otel_overthink.report import terminal
from otel_overthink.report.terminal import heading, level_cell, note, number, percent, print_table

HISTOGRAMS = 6
BAR_WIDTH = 40
SHORTEST_ID = 8


def print_scan(
    groups: Sequence[Group], chosen: Sequence[SessionState], ids: Sequence[str], rules: Rules, top: int
) -> None:
    out = terminal.console()
    if not groups:
        out.print(f"No thinking in {len(chosen):,} sessions. `otel-overthink sources` shows where it looked.")
        return
    by = ", ".join(groups[0].key)
    if readable := [group for group in groups if group.sizes]:
        heading(out, f"Sessions by {by}", first=True)
        _print_sessions(out, by, readable)
        note(out, "incident: a block over 12,000 chars (deep); 80 blocks or 100,000 chars (wide)")
        heading(out, "Block sizes in chars, and reasoning tokens")
    else:
        heading(out, "Reasoning tokens", first=True)
    _print_sizes(out, by, groups)
    if any(group.figures["too_few"] for group in groups):
        note(out, f"* too few to compare: under {FEWEST_TO_COMPARE} sessions")
    if any(group.figures["hidden_sessions"] for group in groups):
        note(out, "hidden: sessions whose reasoning has no readable text; judged by tokens")
    for group in readable[:HISTOGRAMS]:
        heading(out, f"Blocks of {group.name}")
        _print_histogram(out, group.sizes, rules["block_chars"])
    if readable:
        more = f"; the first {HISTOGRAMS} are shown, so narrow with --model" if len(readable) > HISTOGRAMS else ""
        note(out, f"bars are on a log scale{more}")
    _print_worst(out, chosen, ids, rules, top)


def _name(group: Group) -> str:
    return group.name + ("*" if group.figures["too_few"] else "")


def _print_sessions(out: Console, by: str, groups: Sequence[Group]) -> None:
    headers = [by, "sessions", "avg\nlargest", "avg\nchars", "avg\nblocks", "inci-\ndents", "rate", "deep", "wide"]
    counts = ("sessions", "avg_max_block", "avg_chars", "avg_blocks", "incidents")
    rates = ("incident_rate", "deep_rate", "wide_rate")
    rows = [
        [_name(g), *(number(g.figures[key]) for key in counts), *(percent(g.figures[key]) for key in rates)]
        for g in groups
    ]
    print_table(out, headers, rows)


def _print_sizes(out: Console, by: str, groups: Sequence[Group]) -> None:
    columns = {
        "p50": "block_p50",
        "p95": "block_p95",
        "p99": "block_p99",
        "all\ntokens": "reasoning_tokens",
        "tokens per\nsession": "avg_reasoning_tokens",
        "most in\na reply": "max_reply_tokens",
        "hidden\nsessions": "hidden_sessions",
    }
    print_table(
        out, [by, *columns], ([_name(g), *(number(g.figures[key]) for key in columns.values())] for g in groups)
    )


def _print_histogram(out: Console, sizes: Counter[int], rule: Rule) -> None:
    first = min(rule.thresholds.values(), default=math.inf)
    edges = [0, *(edge for edge in (500, 2_000) if edge < first), *rule.thresholds.values(), math.inf]
    counts = [sum(n for size, n in sizes.items() if low < size <= high) for low, high in pairwise(edges)]
    level_above = {limit: level for level, limit in rule.thresholds.items()}
    for (low, high), blocks in zip(pairwise(edges), counts, strict=True):
        level = level_above.get(int(low), Level.ok)
        span = f"over {low:,}" if high == math.inf else f"to {high:,}"
        bar = ("#" if out.options.ascii_only else "█") * math.ceil(
            BAR_WIDTH * math.log1p(blocks) / math.log1p(max(counts))
        )
        style = terminal.LEVEL_STYLES[level.name]
        out.print(Text.assemble(f"{span:>13} ", (f"{level.name if level else '':<8} {bar}", style), f" {blocks:,}"))


def _print_worst(out: Console, chosen: Sequence[SessionState], ids: Sequence[str], rules: Rules, top: int) -> None:
    """Each session's level stands beside the model that reached it, and that model's own figures."""
    ranked = []
    for state in chosen:
        level, culprit = state.level(rules)
        if name := culprit or state.main_model:
            ranked.append((level, state.session, name, state.models[name].tally))
    ranked.sort(key=lambda entry: (entry[0], entry[3].tokens), reverse=True)
    rows: list[list[terminal.Cell]] = [
        [
            _short_id(session.id, ids),
            name,
            session.project,
            level_cell(level.name),
            *map(number, (tally.max_block, tally.blocks, tally.tokens)),
        ]
        for level, session, name, tally in ranked[:top]
    ]
    if rows:
        heading(out, "Worst sessions")
        print_table(out, ["id", "model", "project", "level", "largest", "blocks", "tokens"], rows, names=3)
        note(out, "otel-overthink inspect ID shows a session in detail")


def _short_id(own: str, ids: Sequence[str]) -> str:
    """The shortest prefix that `inspect` resolves to this session."""
    rivals = [other for other in ids if other.startswith(own[:SHORTEST_ID]) and not other.startswith(own)]
    length = SHORTEST_ID
    while any(other.startswith(own[:length]) for other in rivals):
        length += 1
    return own if len(own) <= 20 else own[:length]
