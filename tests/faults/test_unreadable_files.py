"""Things among the logs that cannot be read. Each is named, and costs no other session anything."""

import os

from tests.support.harness import COMMAND, cli, cli_json
from tests.support.logs import PiLog, append
from tests.support.processes import wait_for

# Without these capabilities, root obeys a file's mode too.
AS_A_USER = ["setpriv", "--inh-caps=-all", "--bounding-set=-all"] if os.geteuid() == 0 else []


def test_a_file_or_folder_without_permission_is_read_once_it_has_it(home, processes):
    PiLog(home, "open").reply(1)
    file, log = PiLog(home, "closed").reply(20).path, PiLog(home, "inside").reply(300)
    folder = file.parent.with_name("private")
    folder.mkdir()
    log.path.rename(folder / log.path.name)
    for path in (file, folder):
        path.chmod(0)
    complaints = processes.finish(*AS_A_USER, *COMMAND, "scan")
    assert all(f"{path}: Permission denied" in complaints for path in (file, folder)), complaints

    collector = processes.collector(command=[*AS_A_USER, *COMMAND])
    metrics = collector.metrics()
    assert (metrics("chars_total"), metrics("source_up"), metrics("source_files", state="unreadable")) == (1, 0, 1)
    for path in (file, folder):
        wait_for(lambda path=path: f"{path}: Permission denied" in collector.output, lambda: collector.output)
        path.chmod(0o700)
    collector.wait_metric("chars_total", 321)
    collector.wait_metric("source_up", 1)


def test_a_fifo_blocks_nothing(home, processes):
    log = PiLog(home).reply(10)
    os.mkfifo(fifo := log.path.with_name("pipe.jsonl"))
    assert f"{fifo}: not a regular file" in cli("scan").stderr
    assert "not a regular file" in cli("run", fifo, status=2).stderr
    collector = processes.collector()
    log.reply(5)
    collector.wait_metric("chars_total", 15)
    assert collector.metrics()("source_files", state="unreadable") == 1


def test_symlink_loops_end_and_a_linked_log_counts_once(home, processes):
    log = PiLog(home).reply(10)
    folder = log.path.parent
    for name, target in {"up": "..", "self.jsonl": "self.jsonl", "gone.jsonl": "none", "twin.jsonl": log.path}.items():
        (folder / name).symlink_to(target)
    (folder.parent / "here").symlink_to(".")
    for number, paths in enumerate(([], [home])):
        assert [session["chars"] for session in cli_json("scan", *paths)["sessions"]] == [10 + number]
        collector = processes.collector(*paths, "--state-dir", home.with_name(f"state-{number}"))
        log.reply(1)
        collector.wait_metric("chars_total", 11 + number)
        assert (collector.stop(), "Traceback" in collector.output) == (0, False)


def test_a_file_name_that_is_not_utf_8(home, processes):
    log = PiLog(home).reply(10)
    collector = processes.collector()
    log.path = log.path.rename(log.path.with_name(os.fsdecode(b"caf\xe9.jsonl")))
    append(log.reply(5).path, b"torn\n")
    collector.wait_metric("chars_total", 15)
    assert collector.stop() == 0
    assert processes.collector().metrics()("read_bytes_total") == 0
    assert [session["chars"] for session in cli_json("scan")["sessions"]] == [15]
