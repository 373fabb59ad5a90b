from tests.support.harness import cold_figures, scan
from tests.support.logs import append
from tests.support.other_agents import kimi_cli_wire, kimi_code_wire

FIGURES = ("id", "parent_id", "models", "blocks", "chars", "tool_calls", "user_turns", "replies")


def test_both_formats_with_their_sub_agents_live_and_cold(home, collector):
    logs = {
        ".kimi/sessions/hash/old/wire.jsonl": kimi_cli_wire(1.7e9, 100, 200),
        ".kimi/sessions/hash/old/subagents/a1/wire.jsonl": kimi_cli_wire(1.71e9, 30),
        ".kimi-code/sessions/key/new/agents/main/wire.jsonl": kimi_code_wire(1.72e9, 400, 500),
        ".kimi-code/sessions/key/new/agents/a2/wire.jsonl": kimi_code_wire(1.73e9, 60),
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
    append(home / ".kimi/sessions/hash/same/wire.jsonl", *kimi_cli_wire(1.7e9, 100))
    append(home / ".kimi-code/sessions/key/same/agents/main/wire.jsonl", *kimi_code_wire(1.7e9, 100))
    assert [session["chars"] for session in scan()] == [100]
