"""`inspect` for people."""

import math
import time

from rich.console import Console
from rich.text import Text

from otel_overthink.core.rules import ADVICE, Rule, Rules
from otel_overthink.core.tally import Share
from otel_overthink.core.trouble import TROUBLES
from otel_overthink.report import terminal
from otel_overthink.report.story import Json
from otel_overthink.report.terminal import (
    duration,
    heading,
    level_cell,
    note,
    number,
    percent,
    print_facts,
    print_table,
)

_SHAPES = {
    "deep": "deep: too much in one go",
    "wide": "wide: it adds up over many replies",
    "deep and wide": "deep and wide",
    None: "calm",
}
CHART_ROWS = 6
CHART_COLUMNS = 68


def print_story(story: Json, rules: Rules) -> None:
    out = terminal.console()
    heading(out, f"{story['agent']} session {story['id']}", first=True)
    facts: list[tuple[str, terminal.Cell | None]] = [
        ("sub-agent of", story["parent_id"]),
        ("project", story["project"]),
        ("models", ", ".join(story["models"]) + (f" (effort {story['effort']})" if story["effort"] else "")),
        ("started", time.strftime("%Y-%m-%d %H:%M", time.localtime(story["start"]))),
        ("level", level_cell(story["level"]) + (", an incident" if story["incident"] else "")),
        ("shape", _SHAPES[story["shape"]]),
        ("thinking", _thinking(story)),
        ("tool calls", _tool_calls(story)),
        ("advice", ADVICE if story["level"] != "ok" else None),
    ]
    print_facts(out, [(name, value) for name, value in facts if value])
    _print_requests(out, story["requests"])
    if story["timeline"]:
        heading(out, "Block sizes, in order")
        _print_chart(out, story, rules["block_chars"])
    if story["steps"] or story["trouble"]:
        heading(out, "What happened")
        steps = [(step["level"], f"{_where(step, story)}: {step['figure']}") for step in story["steps"]]
        trouble = [
            (one["kind"].replace("_", " "), f"{_where(one, story)}: {TROUBLES[one['kind']][0]} ({one['cause']})")
            for one in story["trouble"]
        ]
        print_facts(out, [*steps, *trouble])
    if story["largest_blocks"]:
        _print_largest(out, story["largest_blocks"])


def _thinking(story: Json) -> str:
    parts = [f"{story['blocks']:,} blocks", f"{story['chars']:,} chars"] if story["blocks"] else []
    parts += [f"{story['hidden_blocks']:,} hidden blocks"] if story["hidden_blocks"] else []
    parts += [f"{story['reasoning_tokens']:,} tokens"]
    return ", ".join(parts + ([duration(story["thinking_seconds"])] if story["thinking_seconds"] else []))


def _tool_calls(story: Json) -> str:
    share = story["thinking_before_tool_calls"]
    return "none" if share is None else f"{story['tool_calls']:,}, of which {percent(share)} were preceded by thinking"


def _where(event: Json, story: Json) -> str:
    block = f", block {event['block']}" if event["block"] else ""
    return f"request {event['request']}{block}" + (f", {event['model']}" if len(story["models"]) > 1 else "")


def _print_requests(out: Console, requests: list[Json]) -> None:
    columns = {
        "request": "request",
        "blocks": "blocks",
        "chars": "chars",
        "average": "avg_block",
        "largest": "max_block",
        "tokens": "reasoning_tokens",
        "tool calls": "tool_calls",
    }
    rows = ([*(number(request[key]) for key in columns.values()), duration(request["seconds"])] for request in requests)
    heading(out, "Requests")
    print_table(out, [*columns, "time"], rows, names=0)


def _print_chart(out: Console, story: Json, rule: Rule) -> None:
    sizes = [block["chars"] for block in story["timeline"]]
    columns = max(min(CHART_COLUMNS, out.width - 12), 1)
    each, width = math.ceil(len(sizes) / columns), min(max(columns // len(sizes), 1), 4)
    heights = [max(sizes[start : start + each]) for start in range(0, len(sizes), each)]
    glyphs = " ...::::#" if out.options.ascii_only else " ▁▂▃▄▅▆▇█"
    for row in reversed(range(CHART_ROWS)):
        line = Text(f"{number(max(sizes)) if row == CHART_ROWS - 1 else '' if row else '0':>9} ", "dim")
        for size in heights:
            eighths = math.ceil(size / max(sizes) * CHART_ROWS * 8) - row * 8
            style = terminal.LEVEL_STYLES[rule.level(Share(chars=size, max_block=size)).name]
            line.append((glyphs[min(max(eighths, 0), 8)] * max(width - 1, 1)).ljust(width), f"not dim {style}")
        line.rstrip()
        out.print(line)
    firsts = {block["request"]: block["block"] for block in reversed(story["timeline"])}
    marks = {
        "request": [(block, "|") for block in firsts.values()],
        "level": [(step["block"], step["level"][0].upper()) for step in story["steps"] if step["block"]],
    }
    for name, marked in marks.items():
        cells = [" "] * len(heights)
        for block, mark in marked:
            cells[(block - 1) // each] = mark
        if marked:
            out.print(Text.assemble((f"{name:>9} ", "dim"), "".join(cell.ljust(width) for cell in cells).rstrip()))
    legend = ["W warn, A alert, C critical"] if marks["level"] else []
    legend += [f"a column is the largest of {each} blocks"] if each > 1 else []
    if legend:
        note(out, "; ".join(legend))


def _print_largest(out: Console, blocks: list[Json]) -> None:
    rows = [
        [
            *(number(block[key]) for key in ("block", "request", "chars")),
            "-" if block["seconds"] is None else duration(block["seconds"]),
            "yes" if block["repeats"] else "no",
            *(f"{block['hints'][cue]:.1f}" if block["hints"] else "-" for cue in ("exploring", "checking")),
        ]
        for block in blocks
    ]
    heading(out, "Largest blocks")
    print_table(out, ["block", "request", "chars", "time", "repeats", "exploring*", "checking*"], rows, names=0)
    note(out, '* hints only: cues such as "alternatively" and "wait", for each 1,000 chars')
    note(out, "--block N prints a block's text")
