import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard

from otel_overthink.agents.openclaw import OpenClawDatabase
from tests.support.harness import cold_figures, cold_sessions, scan
from tests.support.logs import SAMPLES, append, install, iso, line, prose

AGENT = ".openclaw/agents/main"
DATABASE = f"{AGENT}/agent/openclaw-agent.sqlite"
SAMPLE_CHARS = 18_601
START = 1.79e9


def connect(home):
    db = sqlite3.connect(home / DATABASE, isolation_level=None)
    db.create_function("octet_length", 1, len, deterministic=True)  # new in SQLite 3.43
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON")
    return closing(db)


@pytest.fixture
def db(home):
    """OpenClaw's own connection, which stays open."""
    install("openclaw/deep", home)
    with connect(home) as db:
        yield db


def entry(content, at=START, own_id="e", role="assistant", **more):
    """A number stands for a block of that length."""
    content = [{"type": "thinking", "thinking": prose(content)}] if isinstance(content, int) else content
    message = {"role": role, "content": content, "model": "m1", "timestamp": int(at * 1000)} | more
    return {"type": "message", "id": own_id, "timestamp": iso(at), "message": message}


def store(db, *records, session="s1"):
    for record in records:
        (seq,) = db.execute("SELECT ifnull(max(seq) + 1, 0) FROM transcript_events WHERE session_id = ?", (session,))
        column, value = ("event_zstd", record) if isinstance(record, bytes) else ("event_json", json.dumps(record))
        query = f"INSERT INTO transcript_events (session_id, seq, created_at, {column}) VALUES (?, ?, 0, ?)"
        db.execute(query, (session, seq[0], value))


def lines_of(db):
    rows = db.execute("SELECT event_json, event_zstd FROM transcript_events ORDER BY rowid")
    return [(plain.encode() if plain else zstandard.decompress(packed)) + b"\n" for plain, packed in rows]


def test_tokens_cost_and_effort_come_from_the_records(db):
    (state,) = cold_sessions()
    assert (state.session.project, scan()[0]["effort"]) == ("project", "high")
    assert state.tally.cost == pytest.approx(state.tally.tokens * 4e-6)
    store(db, entry([], usage={"reasoningTokens": 9_000, "output": 9_100}))
    assert scan()[-1]["reasoning_tokens"] == 9_000


@pytest.mark.parametrize("ending", ["", ".reset.2026-01-01", ".deleted.2026-01-01.zst", ".imported-1"])
def test_a_session_in_a_file_and_the_database_counts_once(ending, db, home, collector):
    before, data = cold_figures(), b"".join(lines_of(db))
    append(home / AGENT / f"sessions/s.jsonl{ending}", zstandard.compress(data) if "zst" in ending else data)
    collector.poll()
    assert collector.figures() == cold_figures() == before
    db.execute("DELETE FROM transcript_events")
    assert cold_figures() == before


def test_a_cold_archive_counts_like_its_rows(db, home):
    before = cold_figures()
    rows = [{"kind": "event", "row": {"event_json": data.decode()}} for data in lines_of(db)]
    records = [{"kind": "header", "sessionId": "s", "generation": "g"}, *rows, *[{"kind": "identity", "row": {}}] * 30]
    append(home / AGENT / "sessions/cold/abc.jsonl.zst", zstandard.compress(b"".join(map(line, records))))
    db.execute("DELETE FROM transcript_events")
    assert cold_figures() == cold_figures(home) == before


def test_a_deleted_fork_is_read_from_the_archive_that_openclaw_wrote(home):
    fork = install("openclaw/fork", home)["sessions"][1]
    before = cold_figures()
    with connect(home) as db:
        db.execute("DELETE FROM transcript_events WHERE session_id = ?", (fork["id"],))
    (home / AGENT / "sessions").mkdir()
    shutil.copy(next((SAMPLES / "openclaw").glob("*.zst")), home / AGENT / "sessions")
    assert cold_figures() == before


def test_a_rewritten_transcript_gives_only_what_is_new(db, collector):
    first = entry(300, collector.now - 5)
    store(db, {"type": "thinking_level_change", "thinkingLevel": "low"}, first, *[{"type": "custom"}] * 9)
    collector.poll()
    db.execute("DELETE FROM transcript_events WHERE session_id = 's1' AND seq > 0")
    store(db, first | {"id": "new", "timestamp": iso(collector.now)}, entry(13_000, collector.now))
    metrics = collector.poll()
    assert (metrics("chars_total"), metrics("session_info", session="s1", effort="low")) == (SAMPLE_CHARS + 13_300, 1)
    assert collector.kinds == ["critical"]


@pytest.mark.parametrize("no_id", [None, ""])
def test_entries_without_ids_each_count_once(no_id, db):
    records = entry(100, own_id=no_id), entry(200, own_id=no_id)
    store(db, *records, *records)
    assert scan()[-1]["chars"] == 300


def test_only_the_person_makes_a_turn_and_only_a_model_a_reply(db):
    store(db, entry("Go on.", role="user"), entry([{"type": "text", "text": "[OpenClaw heartbeat poll]"}], role="user"))
    store(db, entry("A report.", role="user", provenance={"kind": "inter_session"}), entry("ok", role="toolResult"))
    store(db, entry([{"type": "text", "text": "Sent."}], model="delivery-mirror"))
    assert cold_figures()["openclaw", "s1", None] == (1, {})


def test_a_damaged_row_costs_only_itself(db, collector):
    store(db, b"junk", zstandard.compress(b"{"), zstandard.compress(line(entry(300))))
    metrics = collector.poll()
    assert (metrics("chars_total"), metrics("records_skipped_total")) == (SAMPLE_CHARS + 300, 2)


def test_a_database_from_before_compression_is_read(home):
    (home / DATABASE).parent.mkdir(parents=True)
    with connect(home) as db:
        db.execute("CREATE TABLE transcript_events (session_id, seq, event_json, created_at)")
        db.execute("CREATE TABLE session_windows (session_id, session_key, spawned_by, created_at)")
        store(db, entry(300))
    assert scan()[0]["chars"] == 300


def test_older_files_take_their_parents_from_the_index(home):
    folder = home / ".clawdbot/agents/main/sessions"
    append(folder / "sessions.json", {"main": {"sessionId": "a"}, "sub": {"sessionId": "b", "spawnedBy": "main"}})
    for name, chars in (("a", 100), ("b", 200)):
        append(folder / f"{name}.jsonl", {"type": "session", "id": name}, entry(name, role="user"), entry(chars))
    (home / ".openclaw").symlink_to(home / ".clawdbot")
    found = [(s["agent"], s["parent_id"], s["user_turns"], s["chars"]) for s in scan()]
    assert found == [("openclaw", None, 1, 100), ("openclaw", "a", 0, 200)]


def test_a_poll_reads_only_the_end_of_the_table(db, collector, monkeypatch):
    for number in range(700):
        store(db, entry(10, START + number), session=f"s{number % 40}")
    assert collector.poll()("blocks_total") == 704
    rows, read = [], OpenClawDatabase.read
    monkeypatch.setattr(OpenClawDatabase, "read", lambda self, row: rows.append(row) or read(self, row))
    store(db, entry(10, collector.now))
    assert (collector.start().poll()("blocks_total"), len(rows)) == (705, 1)
