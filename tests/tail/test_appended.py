from tests.support.logs import PiLog, append


def test_half_a_line_waits(home, collector):
    log = PiLog(home)
    whole = log.reply_line(300)
    append(log.path, whole[:-2])  # ends in a brace, but is not whole
    assert collector.poll()("blocks_total") is None
    append(log.path, whole[-2:])
    metrics = collector.poll()
    assert (metrics("blocks_total"), metrics("records_skipped_total")) == (1, 0)


def test_a_whole_last_record_with_no_newline_counts_once(home, collector):
    log = PiLog(home)
    append(log.path, log.reply_line(300).rstrip())
    assert collector.poll()("chars_total") == 300
    append(log.path, b"\n", log.reply_line(20))
    metrics = collector.start().poll()
    assert (metrics("chars_total"), metrics("records_skipped_total")) == (320, 0)


def test_a_damaged_line_costs_only_itself_and_is_counted_once(home, collector):
    log = PiLog(home)
    append(log.path, log.reply_line(1), log.reply_line(20)[:60] + b"\n", b"\xff\xfe\n[1]\n", log.reply_line(300))
    assert collector.poll()("records_skipped_total", agent="pi", reason="damaged") == 3
    log.path.with_name("new").write_bytes(log.path.read_bytes())
    log.path.with_name("new").replace(log.path)
    metrics = collector.poll()
    assert (metrics("chars_total"), metrics("records_skipped_total")) == (301, 3)


def test_a_restart_reads_only_new_bytes(home, collector):
    log = PiLog(home).reply(3000)
    assert collector.poll()("read_bytes_total") == log.path.stat().st_size
    assert collector.start().poll()("read_bytes_total") == 0
    collector.stop()
    append(log.path, new := log.reply_line(10))
    metrics = collector.poll()
    assert (metrics("read_bytes_total"), metrics("chars_total")) == (len(new), 3010)


def test_a_pass_over_unchanged_files_reads_and_writes_nothing(home, collector):
    PiLog(home).reply(300, tool=None)
    read = collector.poll()("read_bytes_total")
    collector.poll(after=5)
    with collector.store.write() as db:
        changes = db.total_changes
    assert collector.poll(after=5)("read_bytes_total") == read
    assert db.total_changes == changes
