import json
import sqlite3
from contextlib import closing

import pytest

from otel_overthink.agents.opencode import OpenCodeDatabase
from tests.support.harness import cold_figures, scan
from tests.support.logs import install, prose


class OpenCode:
    """Writes as OpenCode does, through a connection that stays open."""

    def __init__(self, db, clock):
        self.db, self.clock = db, clock
        db.execute("UPDATE session SET time_created = 0")
        self.session = db.execute("SELECT id FROM session").fetchone()[0]

    def now(self):
        return int(self.clock() * 1000)

    def begin(self, name):
        message = {"role": "assistant", "modelID": "m1", "time": {"created": self.now()}}
        part = {"type": "reasoning", "text": "", "time": {"start": self.now()}}
        owner = (self.session, self.now(), self.now())
        self.db.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (name, *owner, json.dumps(message)))
        self.db.execute("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", (f"p-{name}", name, *owner, json.dumps(part)))

    def end(self, name, chars):
        part = "UPDATE part SET data = json_set(data, '$.text', ?, '$.time.end', ?) WHERE message_id = ?"
        message = "UPDATE message SET data = json_set(data, '$.time.completed', ?, '$.finish', 'stop') WHERE id = ?"
        self.db.execute(part, (prose(chars), self.now(), name))
        self.db.execute(message, (self.now(), name))

    def reply(self, name, chars):
        self.begin(name)
        self.end(name, chars)


@pytest.fixture
def opencode(home, collector):
    install("opencode/calm", home)
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        yield OpenCode(db, collector.clock)


def test_a_block_shows_as_open_and_counts_when_its_row_changes(opencode, collector):
    collector.poll()
    opencode.begin("slow")
    for number in range(10):
        opencode.reply(f"other-{number}", 10)
    opencode.begin("newest")
    metrics = collector.poll(after=40)
    assert metrics("session_open_block_seconds", model="m1") == pytest.approx(40, abs=0.1)
    assert metrics("chars_total", model="m1") == 100
    opencode.end("slow", 13_000)
    opencode.end("newest", 10)
    metrics = collector.start().poll()
    assert (metrics("chars_total", model="m1"), metrics("session_open_block_seconds")) == (13_110, None)
    assert metrics("thinking_seconds_total", model="m1") == pytest.approx(80, abs=0.2)
    assert collector.kinds == ["critical"]
    assert collector.figures() == cold_figures()


def test_rowids_that_a_revert_frees_are_read_again(opencode, collector):
    opencode.reply("undone", 700)
    collector.poll()
    opencode.db.executescript("DELETE FROM part WHERE message_id = 'undone'; DELETE FROM message WHERE id = 'undone'")
    opencode.reply("instead", 20)
    assert collector.poll()("chars_total", model="m1") == 720


def test_a_poll_does_the_same_work_for_any_size_of_table(opencode, collector, monkeypatch):
    steps, fetch = [], OpenCodeDatabase.fetch

    def counting(self, db):
        db.set_progress_handler(lambda: steps.append(1), 1)
        return fetch(self, db)

    def work_for_one_reply(name):
        collector.poll()
        opencode.reply(name, 10)
        steps.clear()
        collector.poll()
        return len(steps)

    monkeypatch.setattr(OpenCodeDatabase, "fetch", counting)
    small = work_for_one_reply("first")
    for number in range(1000):
        opencode.reply(f"old-{number}", 10)
    assert 0 < work_for_one_reply("last") <= small * 1.2
    assert collector.poll()("blocks_total", model="m1") == 1002


def test_opencode_db_names_another_file(home, monkeypatch):
    install("opencode/calm", home)
    (home / ".local/share/opencode/opencode.db").rename(home / "mine.db")
    monkeypatch.setenv("OPENCODE_DB", str(home / "mine.db"))
    assert [session["chars"] for session in scan()] == [1335]


def test_an_upgrade_to_version_2_while_the_collector_runs(home, collector):
    install("opencode/v2-upgrade", home)
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)) as db:
        db.executescript("ALTER TABLE session_v2 RENAME TO a; ALTER TABLE session_message RENAME TO b")
        assert collector.poll()("chars_total") == 700
        db.executescript("ALTER TABLE a RENAME TO session_v2; ALTER TABLE b RENAME TO session_message")
        assert collector.poll()("chars_total") == 14_200

        now, session = int(collector.now * 1000), db.execute("SELECT id FROM session").fetchone()[0]
        block = {"type": "reasoning", "text": "", "time": {"created": now}}
        row = ("new", session, "assistant", 99, now, now, json.dumps({"model": {"id": "m1"}, "content": [block]}))
        db.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        assert collector.poll(after=30)("session_open_block_seconds") == pytest.approx(30, abs=0.1)
        ended = "json_set(data, '$.content[0].text', ?, '$.content[0].time.completed', ?)"
        db.execute(f"UPDATE session_message SET data = {ended} WHERE id = 'new'", (prose(6_000), now + 30_000))
        metrics = collector.start().poll()
    assert (metrics("chars_total"), metrics("source_up"), collector.kinds[-1]) == (20_200, 1, "warn")
    assert collector.figures() == cold_figures()
