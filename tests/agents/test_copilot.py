import os

from tests.support.harness import scan
from tests.support.logs import install


def test_cut_off_reasoning_counts_by_its_usage_record(home):
    install("copilot/length", home)
    (session,) = scan()
    assert (session["hidden_blocks"], session["reasoning_tokens"], session["level"]) == (1, 100 + 4000 + 55, "warn")


def test_thinking_seen_before_a_rewind_stays_counted(home, collector):
    expected = install("copilot/rewind", home)["sessions"][0]
    (log,) = home.glob(".copilot/*/*/events.jsonl")
    log.rename(home / "after")
    os.replace(home / "before-rewind.jsonl", log)
    collector.poll()
    os.replace(home / "after", log)
    assert collector.poll()("chars_total") == expected["chars"] + sum(expected["removed_block_chars"])
