import json

from tests.support.harness import scan
from tests.support.logs import PiLog, append, install, line


def test_the_json_stream_counts_alone_and_once_beside_its_session(home):
    install("pi/json-stream", home)
    (alone,) = scan(home / "stdout.jsonl")
    (both,) = scan(home / "stdout.jsonl", home / ".pi")
    assert (alone["blocks"], alone["chars"], alone["user_turns"]) == (2, 500, 1)
    assert (both["blocks"], both["chars"], both["user_turns"]) == (2, 500, 1)


def test_redacted_and_empty_signed_blocks_are_hidden(home):
    install("pi/anthropic", home)
    assert scan()[0]["hidden_blocks"] == 2


def test_two_blocks_with_the_same_text_both_count(home):
    PiLog(home).reply("the same", at=1e9).reply("the same", at=1e9)
    assert scan()[0]["blocks"] == 2


def test_a_line_stored_twice_counts_once(home):
    log = PiLog(home)
    append(log.path, log.reply_line(300) * 2)
    assert scan()[0]["chars"] == 300


def test_thinking_that_quotes_a_record_is_only_thinking(home):
    log = PiLog(home)
    quoted = '{"type":"message","id":"1","message":{"role":"toolResult","content":[]}}\n' + log.reply_line(50).decode()
    log.reply(quoted)
    append(log.path, log.entry({"role": "toolResult", "content": [{"type": "text", "text": quoted}]}))
    assert [(s["blocks"], s["chars"]) for s in scan()] == [(1, len(quoted))]


def test_a_damaged_header_costs_only_itself(home):
    log = PiLog(home, "from-the-name").reply(300)
    log.path.write_bytes(log.path.read_bytes()[10:])
    assert [(s["id"], s["chars"]) for s in scan(log.path)] == [("from-the-name", 300)]


def test_a_version_1_log_that_pi_upgrades_counts_once(home, collector):
    log = PiLog(home, version=1)
    upgraded = [json.loads(log.reply_line(100, at=collector.now - ago)) for ago in (20, 10)]
    append(log.path, *({key: value for key, value in entry.items() if key != "id"} for entry in upgraded))
    assert collector.poll()("chars_total") == 200
    log.path.write_bytes(log.header + b"".join(map(line, upgraded)))
    log.reply(50)
    assert collector.poll()("chars_total") == 250


def test_environment_variables_move_the_folder(home, monkeypatch):
    log = PiLog(home).reply(300)
    (home / ".pi/agent").rename(home / "moved")
    assert scan() == []
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(home / "moved"))
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(home / "moved/sessions" / log.path.parent.name))
    assert [s["chars"] for s in scan()] == [300]
