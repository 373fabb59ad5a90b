"""One odd header, id or place must not lose a session or count it twice."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from tests.support.harness import cold_figures, scan
from tests.support.logs import PiLog, append, install, iso, line

LINES = [f"{agent}/calm" for agent in ("pi", "claude-code", "codex", "copilot", "qwen-code")]
LINES += ["gemini-cli/deep", "kimi/reported-model-in-config", "grok/reported-wake-up-prompt"]
IDS = ("id", "uuid", "eventId")


def thinking(*paths):
    return [(session["blocks"], session["chars"]) for session in scan(*paths) if session["blocks"]]


def only_log(sample, home):
    install(sample, home)
    return max(home.glob(".*/**/*.jsonl"), key=lambda path: path.stat().st_size)


def rewrite(log, change):
    records = [json.loads(text) for text in log.read_bytes().splitlines()]
    change(records)
    log.write_bytes(b"".join(map(line, records)))


def holders(record):
    inner = (record.get("event"), record.get("params", {}).get("_meta"))
    return [record, *(one for one in inner if isinstance(one, dict))]


@pytest.mark.parametrize("sample", LINES)
def test_a_torn_first_line_costs_no_block(sample, home):
    log = only_log(sample, home)
    before = thinking()
    log.write_bytes(log.read_bytes()[20:])
    assert thinking() == thinking(log) == before != []


@pytest.mark.parametrize("sample", LINES)
def test_a_header_with_no_id_and_a_late_date_costs_no_block(sample, home):
    def spoil(records):
        header = records[0]
        for holder in (header, header.get("payload", {}), header.get("data", {})):
            holder.update(dict.fromkeys(holder.keys() & {"id", "sessionId"}))
            for key in holder.keys() & {"timestamp", "startTime"}:
                if isinstance(holder[key], str):
                    holder[key] = iso(datetime.fromisoformat(holder[key]).timestamp() + 60)

    log = only_log(sample, home)
    before = thinking()
    rewrite(log, spoil)
    assert thinking() == before


def test_a_copilot_header_dated_after_its_records_is_no_fork(home):
    log = only_log("copilot/calm", home)
    before = cold_figures()
    rewrite(log, lambda records: records[0].update(timestamp="2030-01-01T00:00:00Z"))
    assert cold_figures() == before


def test_an_opencode_session_dated_after_its_messages_is_no_fork(home):
    install("opencode/calm", home)
    before = cold_figures()
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as db, db:
        db.execute("UPDATE session SET time_created = time_created + 60000")
    assert cold_figures() == before


@pytest.mark.parametrize("sample", LINES)
@pytest.mark.parametrize("blank", [None, ""])
@pytest.mark.parametrize("every", [1, 2, 3])
def test_a_missing_id_neither_doubles_nor_drops_a_block(sample, blank, every, home):
    def spoil(records):
        for holder in (holder for record in records[1::every] for holder in holders(record)):
            holder.update(dict.fromkeys(holder.keys() & set(IDS), blank))

    log = only_log(sample, home)
    before = thinking()
    rewrite(log, spoil)
    assert thinking() == before


@pytest.mark.parametrize("rows", ["row_id % 2", "1"])
def test_nor_in_devins_twin_rows(home, rows):
    install("devin/built-database", home)
    shutil.rmtree(home / ".local/share/devin/cli/transcripts")
    before = sum(chars for _, chars in thinking())
    with closing(sqlite3.connect(home / ".local/share/devin/cli/sessions.db")) as db, db:
        db.execute(f"UPDATE message_nodes SET chat_message = json_set(chat_message, '$.message_id', NULL) WHERE {rows}")
    assert sum(chars for _, chars in thinking()) == before


@pytest.mark.parametrize("sample", LINES)
def test_a_log_saved_elsewhere_behind_many_lines_counts_the_same(sample, home, tmp_path):
    log = only_log(sample, home)
    bookkeeping = [{"type": "summary", "summary": "Totals", "leafUuid": str(number)} for number in range(3_000)]
    assert thinking(append(tmp_path / "agents/x/saved.jsonl", *bookkeeping, log.read_bytes())) == thinking()


@pytest.mark.parametrize("restart", [False, True])
def test_a_pi_log_that_is_renamed_and_then_emptied_keeps_its_session(home, collector, restart):
    log = PiLog(home, clock=collector.clock).ask().reply(100)
    collector.poll()
    log.path = log.path.rename(log.path.with_name("renamed.jsonl"))
    log.path.write_bytes(b"")
    log.reply(50)
    metrics = (collector.start() if restart else collector).poll()
    assert {one.labels["session"]: one.value for one in metrics.series("session_chars")} == {"s1": 150}


def test_a_codex_replay_with_no_turn_ids_ends_with_its_burst(home):
    install("codex/reported-fork-replays-history", home)
    before = cold_figures()
    for log in home.glob(".codex/**/*.jsonl"):
        rewrite(log, lambda records: [record["payload"].pop("turn_id", None) for record in records])
    assert cold_figures() == before


def test_a_codex_fork_with_a_torn_header_is_not_its_parent(home):
    install("codex/reported-fork-replays-history", home)
    before = cold_figures()
    fork = max(home.glob(".codex/**/*.jsonl"))
    fork.write_bytes(fork.read_bytes()[20:])
    assert cold_figures() == before


def test_a_devin_sub_agent_is_known_before_it_is_named(home, collector):
    install("devin/reported-subagent-chain", home)
    with closing(sqlite3.connect(home / ".local/share/devin/cli/sessions.db")) as db, db:
        db.execute("DELETE FROM message_nodes WHERE node_id > 4")
        db.execute("UPDATE sessions SET main_chain_id = 2")
        call = "json_set(chat_message, '$.tool_calls[0]', json_object('name', 'run_subagent'))"
        db.execute(f"UPDATE message_nodes SET chat_message = {call} WHERE node_id = 2")
    assert [(session["parent_id"], session["chars"]) for session in scan()] == [("calm-brook", 9_000), (None, 400)]


def test_a_pi_sub_agent_with_a_log_of_its_own_counts_once(home):
    install("pi/reported-nested-subagents", home)
    before, parent = thinking(), next(home.glob(".pi/agent/sessions/*/*.jsonl"))
    child = next(home.rglob("session.jsonl"))
    messages = [json.loads(text)["message"] for text in child.read_text().splitlines()[1:]]
    details = {"results": [{"sessionFile": "/elsewhere/session.jsonl", "messages": messages}]}
    result = {"role": "toolResult", "toolName": "subagent", "toolCallId": "c", "details": details}
    append(parent, {"type": "message", "id": "r", "message": result})
    assert thinking() == before
