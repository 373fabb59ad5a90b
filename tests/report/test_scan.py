import csv
import io
import json
import sys
import time

import pytest

from benchmarks import make_history
from benchmarks.histories import expected_sessions
from otel_overthink.sources import workers
from tests.support.harness import cli, cli_json, cold_figures
from tests.support.logs import PiLog, install

DAY = 86_400


@pytest.fixture
def history(home):
    """Five sessions of `calm`, and two of `wild`: one deep, and an older one that is wide."""
    for number in range(5):
        PiLog(home, f"calm-{number}").ask().reply(100, model="calm").reply(300 + number, model="calm")
    PiLog(home, "deep", project="books").ask().reply(20_000, model="wild", thinkingLevel="high")
    wide = PiLog(home, "wide", clock=lambda: time.time() - 30 * DAY).ask()
    for _ in range(80):
        wide.reply(10, model="wild", thinkingLevel="low")
    PiLog(home, "sealed").ask().reply(model="secretive", tokens=9_000)


def test_models_are_compared_by_their_sessions(history):
    calm, wild, secretive = cli_json("scan")["models"]
    assert {"model": "calm", "sessions": 5, "avg_max_block": 302, "avg_chars": 402}.items() <= calm.items()
    assert [calm[key] for key in ("block_p50", "block_p95", "incidents", "too_few")] == [100, 304, 0, False]
    assert [wild[key] for key in ("incident_rate", "deep_rate", "wide_rate", "too_few")] == [1, 0.5, 0.5, True]
    assert [secretive[key] for key in ("sessions", "hidden_sessions", "reasoning_tokens")] == [0, 1, 9_000]


def test_the_tables_fit_a_terminal_and_lead_to_inspect(history, home):
    PiLog(home, "odd", project="[bold]\x1b[2J" + "p" * 90).ask().reply(6_000, model="[red]" + "m" * 90)
    shown = cli("scan").stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert "\x1b" not in shown
    for part in ("wild*", "secretive*", "too few to compare", "Blocks of calm", "over 12,000 critical", "[red]"):
        assert part in shown
    assert shown.partition("Worst sessions")[2].split("\n")[3].split()[:4] == ["deep", "wild", "books", "critical"]


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        (["--model", "WILD"], {"deep", "wide"}),
        (["--model", "se*", "--model", "wild", "--since", "7d"], {"deep", "sealed"}),
        (["--until", "7d"], {"wide"}),
        (["--project", "/src/b*"], {"deep"}),
        (["--agent", "codex"], set()),
    ],
)
def test_filters_take_whole_sessions(history, flags, ids):
    assert {session["id"] for session in cli_json("scan", *flags)["sessions"]} == ids


def test_an_effort_is_never_compared_across_models(history):
    groups = cli_json("scan", "--by", "effort", "--model", "wild")["groups"]
    assert [(g["model"], g["effort"], g["avg_blocks"]) for g in groups] == [("wild", "high", 1), ("wild", "low", 80)]


def test_weeks_come_in_order(history):
    assert [group["sessions"] for group in cli_json("scan", "--by", "week")["groups"]] == [1, 6]


def test_csv_cells_are_never_formulas(home):
    PiLog(home, "-1+1", project='=HYPERLINK("x")').ask().reply(500, model="@模型")
    (row,) = csv.DictReader(io.StringIO(cli("scan", "--csv", "--sessions", encoding="utf-8-sig").stdout))
    assert [row[key] for key in ("id", "project", "model", "chars")] == ["'-1+1", '\'=HYPERLINK("x")', "'@模型", "500"]


def test_an_empty_history_says_where_to_look():
    assert "sources" in cli("scan").stdout
    assert cli_json("scan") == {"sessions": [], "models": []}


def test_worker_processes_give_the_known_totals(home, processes):
    processes.finish(sys.executable, make_history.__file__, home, "--mb", 30)
    assert sum(path.stat().st_size for path in home.rglob("*.jsonl")) > workers.WORTH_WORKERS_BYTES
    found = {session["id"]: session for session in cli_json("scan")["sessions"]}
    for want in expected_sessions(home):
        keys = ("blocks", "chars", "max_block", "tool_calls", "user_turns")
        assert [found[want["id"]][key] for key in keys] == [want[key] for key in keys]


@pytest.mark.parametrize("sample", ["pi/wide", "claude-code/wide"])
def test_a_record_that_has_no_time_zone_counts_the_same(sample, home):
    install(sample, home)
    before = cold_figures()
    for path in home.glob(".*/**/*.jsonl"):
        records = [json.loads(text) for text in path.read_bytes().splitlines()]
        for record in records:
            if "timestamp" in record:
                record["timestamp"] = record["timestamp"].removesuffix("Z")
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert cold_figures() == before
