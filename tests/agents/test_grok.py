"""Constructed from Grok's source; no real session was available."""

from tests.support.harness import cold_figures, scan
from tests.support.logs import append, prose


def updates(*steps):
    """Each step is the lengths of one reply's thought lines; a number alone ends the turn with that many tokens."""
    found = [{"sessionUpdate": "user_message_chunk", "_meta": {"modelId": "grok-5"}}] * 2
    for step in steps:
        if isinstance(step, int):
            found.append({"sessionUpdate": "turn_completed", "usage": {"reasoningTokens": step}})
        else:
            found += [{"sessionUpdate": "agent_thought_chunk", "content": {"text": prose(size)}} for size in step]
            found += [{"sessionUpdate": "tool_call"}, {"sessionUpdate": "tool_call_update"}]
    return [
        {"timestamp": 1.7e9 + n, "params": {"sessionId": "g1", "update": update, "_meta": {"eventId": f"g1-{n}"}}}
        for n, update in enumerate(found)
    ]


def log_in(home):
    return home / ".grok/sessions/%2Fsrc%2Fmy%20app/g1/updates.jsonl"


def test_a_split_thought_is_one_block_live_and_cold(home, collector):
    for line in updates([100, 50], [30], 900):
        append(log_in(home), line, line)
        metrics = collector.start().poll()
    (session,) = scan()
    assert [session[key] for key in ("blocks", "chars", "max_block", "tool_calls", "user_turns")] == [2, 180, 150, 2, 1]
    assert (session["project"], session["models"], session["reasoning_tokens"]) == ("my app", ["grok-5"], 900)
    assert (metrics("block_chars_count"), metrics("block_chars_sum")) == (2, 180)
    assert collector.figures() == cold_figures() == cold_figures(log_in(home))


def test_a_turns_total_is_not_judged_as_one_reply(home):
    append(log_in(home), *updates([], 19_999))
    assert [(s["reasoning_tokens"], s["hidden_blocks"], s["level"]) for s in scan()] == [(19_999, 1, "ok")]


def test_a_turns_total_is_spread_over_its_replies_for_the_window(home):
    for replies, level in ((3, "alert"), (30, "warn"), (40, "ok")):
        log_in(home).unlink(missing_ok=True)
        append(log_in(home), *updates(*[[4]] * replies, 30_000))
        assert scan()[0]["level"] == level
