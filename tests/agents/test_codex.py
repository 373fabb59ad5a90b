import zstandard

from tests.support.harness import scan
from tests.support.logs import append, install, iso


def test_archiving_and_compressing_a_session_count_nothing_again(home, collector):
    install("codex/calm", home)
    assert collector.poll()("chars_total") == 1060
    (log,) = home.glob(".codex/sessions/**/*.jsonl")
    (archive := home / ".codex/archived_sessions").mkdir()
    log = log.rename(archive / log.name)
    assert collector.poll()("chars_total") == 1060
    log.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(log.read_bytes()))
    assert [session["chars"] for session in scan()] == [1060]
    log.unlink()
    metrics = collector.poll()
    assert (metrics("chars_total"), metrics("source_files", state="ok")) == (1060, 1)


def test_old_and_new_releases_give_the_same_tokens(home):
    install("codex/summary", home)
    install("codex/old-summary", home)
    assert [(s["reasoning_tokens"], s["replies"], s["level"]) for s in scan()] == [(22_599, 4, "critical")] * 2


def test_usage_that_is_logged_before_its_reply_still_joins_it(home):
    def usage(total, last):
        info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": {"reasoning_output_tokens": last}}
        return ("event_msg", {"type": "token_count", "info": info})

    def step(call):
        kinds = ("reasoning", "function_call", "function_call_output")
        return [("response_item", {"type": kind, "call_id": call}) for kind in kinds]

    records = [("session_meta", {"id": "t"}), usage(1, 3000), *step("a"), usage(1, 3000), usage(2, 2000), *step("b")]
    lines = [{"timestamp": iso(1.7e9 + n), "type": kind, "payload": body} for n, (kind, body) in enumerate(records)]
    (session,) = scan(append(home / "log.jsonl", *lines))
    assert [session[key] for key in ("replies", "hidden_blocks", "reasoning_tokens", "level")] == [2, 2, 5000, "ok"]
