"""Logs of the agents that have no samples. Kimi's follow public logs, and Grok's follow its source."""

from tests.support.logs import append, prose

KIMI_METADATA = {"type": "metadata", "protocol_version": "1.4"}


def kimi_cli_wire(start, *sizes):
    events = [("TurnBegin", {})]
    for size in sizes:
        think = {"type": "think", "think": prose(size, seed=size)}
        events += [("StepBegin", {}), ("ContentPart", think), ("ToolCall", {"id": "c", "function": {"name": "Glob"}})]
        events += [("SubagentEvent", {"event": {"type": "ContentPart", "payload": think}}), ("StatusUpdate", {})]
    lines = [
        {"timestamp": start + n, "message": {"type": kind, "payload": body}} for n, (kind, body) in enumerate(events)
    ]
    return [KIMI_METADATA, *lines]


def kimi_code_wire(start, *sizes):
    lines = [{"type": "turn.prompt"}]
    for size in sizes:
        step = {"stepUuid": f"step-{size}"}
        events = [
            step
            | {
                "type": "content.part",
                "uuid": f"part-{size}",
                "part": {"type": "think", "think": prose(size, seed=size)},
            },
            step | {"type": "tool.call", "uuid": "Bash_0", "name": "Bash"},
            {"type": "step.end", "uuid": f"step-{size}", "usage": {"output": 40}, "finishReason": "tool_use"},
        ]
        lines += [{"type": "llm.request", "model": "kimi-k2.7-code"}]
        lines += [{"type": "context.append_loop_event", "event": event} for event in events]
    return [KIMI_METADATA, *(line | {"time": (start + n) * 1000} for n, line in enumerate(lines))]


def grok_updates(*steps):
    """Each step is the lengths of one reply's thought lines; a number alone ends the turn with that many tokens."""
    found = [{"sessionUpdate": "user_message_chunk", "_meta": {"modelId": "grok-5"}}] * 2
    for step in steps:
        if isinstance(step, int):
            found.append({"sessionUpdate": "turn_completed", "usage": {"reasoningTokens": step}})
        else:
            found += [
                {"sessionUpdate": "agent_thought_chunk", "content": {"text": prose(size, seed=size)}} for size in step
            ]
            found += [{"sessionUpdate": "tool_call"}, {"sessionUpdate": "tool_call_update"}]
    return [
        {"timestamp": 1.7e9 + n, "params": {"sessionId": "g1", "update": update, "_meta": {"eventId": f"g1-{n}"}}}
        for n, update in enumerate(found)
    ]


def grok_log(home):
    return home / ".grok/sessions/%2Fsrc%2Fmy%20app/g1/updates.jsonl"


def install_without_samples(home):
    append(home / ".kimi/sessions/hash/old/wire.jsonl", *kimi_cli_wire(1.7e9, 100, 200, 300))
    append(home / ".kimi-code/sessions/key/new/agents/main/wire.jsonl", *kimi_code_wire(1.7e9, 400, 500, 600))
    append(grok_log(home), *grok_updates([100, 50], [30], 900, [20], 80))
