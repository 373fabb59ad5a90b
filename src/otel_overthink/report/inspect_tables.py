"""`inspect` for people."""

import math
import time

from rich.console import Console
from rich.text import Text

from otel_overthink.count.rules import ADVICE, Rule, Rules
from otel_overthink.count.trouble import TROUBLES
from otel_overthink.report import terminal
from otel_overthink.report.inspect import Json
from otel_overthink.report.terminal import duration, heading, note, number, percent, print_facts, print_table

_SHAPES = {
    "deep": "deep: too much in one go",
    "wide": "wide: it adds up over many replies",
    "deep and wide": "deep and wide",
    None: "calm",
}
CHART_ROWS = 6
CHART_COLUMNS = 68


def print_details(details: Json, rules: Rules) -> None:
    out, culprit = terminal.console(), details["level_model"]
    heading(out, f"{details['agent']} session {details['id']}", first=True)
    facts: list[tuple[str, terminal.Cell | None]] = [
        ("sub-agent of", details["parent_id"]),
        ("project", details["project"]),
        ("models", ", ".join(details["models"]) + (f" (effort {details['effort']})" if details["effort"] else "")),
        ("started", time.strftime("%Y-%m-%d %H:%M", time.localtime(details["start"]))),
        ("level", terminal.level_cell(details["level"]) + (f", reached by {culprit}" if culprit else "")),
        ("incident", "yes" if details["incident"] else None),
        ("shape", _SHAPES[details["shape"]]),
        ("thinking", _thinking(details)),
        ("tool calls", _tool_calls(details)),
        ("advice", ADVICE if details["level"] != "ok" else None),
    ]
    print_facts(out, [(name, value) for name, value in facts if value])
    _print_requests(out, details["requests"])
    if details["replies_left_out"]:
        note(out, f"The store no longer has the detail of {details['replies_left_out']:,} earlier replies.")
    if details["timeline"]:
        heading(out, "Block sizes, in order")
        _print_chart(out, details, rules["block_chars"])
    if details["steps"] or details["trouble"]:
        heading(out, "What happened")
        steps = [(step["level"], f"{_where(step, details)}: {step['figure']}") for step in details["steps"]]
        trouble = [
            (one["kind"].replace("_", " "), f"{_where(one, details)}: {TROUBLES[one['kind']][0]} ({one['cause']})")
            for one in details["trouble"]
        ]
        print_facts(out, [*steps, *trouble])
    if details["largest_blocks"]:
        _print_largest(out, details["largest_blocks"])


def _thinking(details: Json) -> str:
    parts = [f"{details['blocks']:,} blocks", f"{details['chars']:,} chars"] if details["blocks"] else []
    parts += [f"{details['hidden_blocks']:,} hidden blocks"] if details["hidden_blocks"] else []
    parts += [f"{details['reasoning_tokens']:,} tokens"]
    return ", ".join(parts + ([duration(details["thinking_seconds"])] if details["thinking_seconds"] else []))


def _tool_calls(details: Json) -> str:
    fraction = details["thinking_before_tool_calls"]
    return (
        "none"
        if fraction is None
        else f"{details['tool_calls']:,}, of which {percent(fraction)} were preceded by thinking"
    )


def _where(event: Json, details: Json) -> str:
    block = f", block {event['block']}" if event["block"] else ""
    return f"request {event['request']}{block}" + (f", {event['model']}" if len(details["models"]) > 1 else "")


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


def _print_chart(out: Console, details: Json, rule: Rule) -> None:
    sizes = [block["chars"] for block in details["timeline"]]
    columns = max(min(CHART_COLUMNS, out.width - 12), 1)
    each, width = math.ceil(len(sizes) / columns), min(max(columns // len(sizes), 1), 4)
    heights = [max(sizes[start : start + each]) for start in range(0, len(sizes), each)]
    glyphs = " ...::::#" if out.options.ascii_only else " ▁▂▃▄▅▆▇█"
    for row in reversed(range(CHART_ROWS)):
        line = Text(f"{number(max(sizes)) if row == CHART_ROWS - 1 else '' if row else '0':>9} ", "dim")
        for size in heights:
            eighths = math.ceil(size / max(sizes) * CHART_ROWS * 8) - row * 8
            style = terminal.LEVEL_STYLES[rule.level_at(size).name]
            line.append((glyphs[min(max(eighths, 0), 8)] * max(width - 1, 1)).ljust(width), f"not dim {style}")
        line.rstrip()
        out.print(line)
    firsts = {block["request"]: block["block"] for block in reversed(details["timeline"])}
    marks = {
        "request": [(block, "|") for block in firsts.values()],
        "level": [(step["block"], step["level"][0].upper()) for step in details["steps"] if step["block"]],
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
