"""Constructed from the two formats' shapes in public logs."""

from tests.support.harness import cold_figures, scan
from tests.support.logs import append, prose

METADATA = {"type": "metadata", "protocol_version": "1.4"}
FIGURES = ("id", "parent_id", "models", "blocks", "chars", "tool_calls", "user_turns", "replies")


def cli_wire(start, *sizes):
    events = [("TurnBegin", {})]
    for size in sizes:
        think = {"type": "think", "think": prose(size)}
        events += [("StepBegin", {}), ("ContentPart", think), ("ToolCall", {"id": "c", "function": {"name": "Glob"}})]
        events += [("SubagentEvent", {"event": {"type": "ContentPart", "payload": think}}), ("StatusUpdate", {})]
    lines = [
        {"timestamp": start + n, "message": {"type": kind, "payload": body}} for n, (kind, body) in enumerate(events)
    ]
    return [METADATA, *lines]


def code_wire(start, *sizes):
    lines = [{"type": "turn.prompt"}]
    for size in sizes:
        step = {"stepUuid": f"step-{size}"}
        events = [
            step | {"type": "content.part", "uuid": f"part-{size}", "part": {"type": "think", "think": prose(size)}},
            step | {"type": "tool.call", "uuid": "Bash_0", "name": "Bash"},
            {"type": "step.end", "uuid": f"step-{size}", "usage": {"output": 40}, "finishReason": "tool_use"},
        ]
        lines += [{"type": "llm.request", "model": "kimi-k2.7-code"}]
        lines += [{"type": "context.append_loop_event", "event": event} for event in events]
    return [METADATA, *(line | {"time": (start + n) * 1000} for n, line in enumerate(lines))]


def test_both_formats_with_their_sub_agents_live_and_cold(home, collector):
    logs = {
        ".kimi/sessions/hash/old/wire.jsonl": cli_wire(1.7e9, 100, 200),
        ".kimi/sessions/hash/old/subagents/a1/wire.jsonl": cli_wire(1.71e9, 30),
        ".kimi-code/sessions/key/new/agents/main/wire.jsonl": code_wire(1.72e9, 400, 500),
        ".kimi-code/sessions/key/new/agents/a2/wire.jsonl": code_wire(1.73e9, 60),
    }
    for path, lines in logs.items():
        for line in lines:
            append(home / path, line)
            collector.start().poll()
    assert [[session[key] for key in FIGURES] for session in scan()] == [
        ["a1@old", "old", ["unknown"], 1, 30, 1, 0, 1],
        ["a2@new", "new", ["kimi-k2.7-code"], 1, 60, 1, 0, 1],
        ["new", None, ["kimi-k2.7-code"], 2, 900, 2, 1, 2],
        ["old", None, ["unknown"], 2, 300, 2, 1, 2],
    ]
    assert collector.figures() == cold_figures() == cold_figures(home)


def test_a_session_imported_from_the_older_program_counts_once(home):
    append(home / ".kimi/sessions/hash/same/wire.jsonl", *cli_wire(1.7e9, 100))
    append(home / ".kimi-code/sessions/key/same/agents/main/wire.jsonl", *code_wire(1.7e9, 100))
    assert [session["chars"] for session in scan()] == [100]
