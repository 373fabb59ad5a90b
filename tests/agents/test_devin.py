import json
import sqlite3
from contextlib import closing

import pytest

from otel_overthink.agents.devin import DevinDatabase
from tests.support.harness import cold_figures, scan
from tests.support.logs import install, iso, prose


@pytest.fixture
def devin(home):
    """Devin's own connection, which stays open."""
    install("devin/built-database", home)
    with closing(sqlite3.connect(home / ".local/share/devin/cli/sessions.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        yield db


def store(db, node, message_id, chars, at):
    metadata = {"created_at": iso(at), "generation_model": "glm-5-2"}
    message = {
        "message_id": message_id,
        "role": "assistant",
        "thinking": {"thinking": prose(chars)},
        "metadata": metadata,
    }
    columns = "session_id, node_id, chat_message, created_at"
    db.execute(
        f"REPLACE INTO message_nodes ({columns}) VALUES ('amber-field', ?, ?, ?)", (node, json.dumps(message), at)
    )


def test_rows_that_are_only_in_the_wal_count_live_and_once(devin, collector):
    before = collector.poll()("chars_total")
    store(devin, 50, "new", 400, collector.now)
    assert collector.poll()("chars_total") == before + 400
    store(devin, 51, "new", 400, collector.now)  # its twin
    store(devin, 50, "new", 13_000, collector.now)  # stored again as it grows
    metrics = collector.poll()
    assert (metrics("chars_total"), metrics("blocks_total")) == (before + 13_000, 5)
    assert collector.kinds == ["critical"]
    assert collector.figures() == cold_figures()


def test_a_poll_reads_only_the_end_of_the_table(devin, collector, monkeypatch):
    for node in range(100, 1300):
        store(devin, node, f"old-{node}", 10, 1.7e9)
    assert collector.poll()("blocks_total") == 1204
    rows, read = [], DevinDatabase.read
    monkeypatch.setattr(DevinDatabase, "read", lambda self, row: rows.append(row) or read(self, row))
    store(devin, 2000, "new", 10, collector.now)
    assert collector.poll()("blocks_total") == 1205
    assert len(rows) < 20


def test_a_transcript_that_is_read_before_the_database_counts_once(home, collector):
    install("devin/built-database", home)
    database = home / ".local/share/devin/cli/sessions.db"
    database.rename(home / "away")
    assert collector.poll()("chars_total") == 8651
    (home / "away").rename(database)
    assert collector.poll()("session_chars") is None
    assert collector.figures()["devin", "amber-field", None][1]["glm-5.2"]["chars"] == 8651


def test_any_atif_file_is_read_with_its_sub_agents(tmp_path):
    def step(number, chars, **more):
        return {"step_id": number, "source": "agent", "reasoning_content": prose(chars), **more}

    steps = [{"step_id": 1, "source": "user"}, step(2, 999, is_copied_context=True), step(3, 100), step(4, 200)]
    agent = {"name": "terminus", "model_name": "z-ai/GLM-5.2 High"}
    child = {"trajectory_id": "helper", "agent": agent, "steps": [step(1, 50)]}
    document = {"schema_version": "ATIF-v1.7", "session_id": "t", "agent": agent, "steps": steps}
    (path := tmp_path / "run.txt").write_text(json.dumps(document | {"subagent_trajectories": [child]}, indent=2))
    assert [(s["agent"], s["id"], s["parent_id"], s["chars"], s["models"], s["effort"]) for s in scan(path)[::-1]] == [
        ("atif", "t", None, 300, ["glm-5.2"], "high"),
        ("atif", "helper@t", "t", 50, ["glm-5.2"], "high"),
    ]
