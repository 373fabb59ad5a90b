from tests.support.harness import cold_figures, scan
from tests.support.logs import append
from tests.support.other_agents import grok_log, grok_updates


def test_a_split_thought_is_one_block_live_and_cold(home, collector):
    for line in grok_updates([100, 50], [30], 900):
        append(grok_log(home), line, line)
        metrics = collector.start().poll()
    (session,) = scan()
    assert [session[key] for key in ("blocks", "chars", "max_block", "tool_calls", "user_turns")] == [2, 180, 150, 2, 1]
    assert (session["project"], session["models"], session["reasoning_tokens"]) == ("my app", ["grok-5"], 900)
    assert (metrics("block_chars_count"), metrics("block_chars_sum")) == (2, 180)
    assert collector.figures() == cold_figures() == cold_figures(grok_log(home))


def test_a_turns_total_is_not_judged_as_one_reply(home):
    append(grok_log(home), *grok_updates([], 19_999))
    assert [(s["reasoning_tokens"], s["hidden_blocks"], s["level"]) for s in scan()] == [(19_999, 1, "ok")]


def test_a_turns_total_is_spread_over_its_replies_for_the_window(home):
    for replies, level in ((3, "alert"), (30, "warn"), (40, "ok")):
        grok_log(home).unlink(missing_ok=True)
        append(grok_log(home), *grok_updates(*[[4]] * replies, 30_000))
        assert scan()[0]["level"] == level
