from otel_overthink.store import sessions
from tests.support.logs import PiLog


def test_a_copy_is_recognised_whichever_table_has_its_key(home, collector, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_RECENT_KEYS", 4)
    log = PiLog(home)
    for _ in range(10):
        log.reply(10)
        collector.poll()
    with collector.store.read() as db:
        assert [db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in ("seen", "seen_recently")] == [8, 2]
    log.path.with_name("copy.jsonl").write_bytes(log.path.read_bytes())
    assert collector.start().poll()("blocks_total") == 10
