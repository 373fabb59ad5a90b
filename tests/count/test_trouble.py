import random

import pytest

from otel_overthink.agents.fields import error_cause
from otel_overthink.count.repetition import repeats_itself
from tests.support.harness import cli_json
from tests.support.logs import ClaudeLog, PiLog, install, prose, samples
from tests.support.otlp import drain
from tests.support.processes import attributes

IMAGES = "400 At most 4 image(s) may be provided in one request"


def han(chars, seed):
    return "".join(chr(0x4E00 + n) for n in random.Random(seed).choices(range(2_000), k=chars))


def cut_off(log):
    log.reply(3_000, stop="length")


def stuck(log):
    for _ in range(3):
        log.reply(stop="error", errorMessage=IMAGES)


def loop_in_a_block(log):
    log.reply(han(300, 1) + han(37, 2) * 40)


def loop_across_replies(log):
    for attempt in range(4):
        log.reply(f"Attempt {attempt}. {prose(600, seed=1)}")


@pytest.mark.parametrize(
    ("happen", "kind", "cause"),
    [
        (cut_off, "cut_off", "output_limit"),
        (stuck, "stuck", "image_limit"),
        (loop_in_a_block, "looping", "within_block"),
        (loop_across_replies, "looping", "across_replies"),
    ],
)
def test_trouble_shows_once_in_pings_metrics_spans_and_inspect(
    home, collector, processes, monkeypatch, happen, kind, cause
):
    backend = processes.sink()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    collector.export_since = collector.now
    collector.poll()
    log = PiLog(home, clock=collector.clock).ask()
    for _ in range(2):
        happen(log)
        collector.poll()
        metrics = collector.start().poll(after=1)
    assert collector.kinds == [kind]
    assert metrics("trouble_total") == metrics("session_trouble", kind=kind, cause=cause) == 1
    assert metrics("session_level") == 0
    drain(collector)
    assert [kind] in [attributes(span).get("overthink.trouble") for span in backend.spans()]
    assert [(found["kind"], found["cause"]) for found in cli_json("inspect", "s1")["trouble"]] == [(kind, cause)]


def test_near_misses_are_no_trouble(home, collector):
    collector.poll()
    log = PiLog(home, clock=collector.clock).ask()
    for _ in range(2):
        log.reply(stop="error").reply(stop="error").reply(400)
        for _ in range(3):
            log.reply(prose(600, seed=1))
    log.reply(stop="length")
    assert collector.poll()("trouble_total") is None


@pytest.mark.parametrize("text", [prose(200_000, seed=1), han(60_000, 1), prose(900, seed=2) * 2], ids=len)
def test_long_varied_thinking_and_one_restatement_are_no_loop(text):
    assert not repeats_itself(text)


@pytest.mark.parametrize("sample", samples("pi"))
def test_each_sample_has_only_its_own_trouble(sample, home, collector):
    install(sample, home)
    collector.export_since = 0  # so that history is examined
    kinds = {series.labels["kind"] for series in collector.poll().series("trouble_total")}
    assert kinds == ({"cut_off"} if sample.endswith("length") else {"stuck"} if sample.endswith("errors") else set())


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (IMAGES, "image_limit"),
        ("400 prompt is too long: 210000 tokens", "context_length"),
        ("429 You exceeded your current quota", "quota"),
        ("429 Too Many Requests", "rate_limit"),
        ("529 Overloaded", "server"),
        ("Connection error.", "network"),
        (None, "other"),
    ],
)
def test_errors_are_classed_by_cause(message, cause):
    assert error_cause(message) == cause


def stay_awake(collector, seconds):
    for _ in range(seconds // 30):
        collector.poll(after=30)


def test_a_block_that_took_long_pings_once_though_it_is_empty(home, collector):
    collector.poll()
    log = ClaudeLog(home, clock=collector.clock).ask()
    for _ in range(2):
        stay_awake(collector, 150)
        log.hidden(20, writes=[10], seconds=150).result()
    assert collector.poll()("trouble_total", kind="long_wait", cause="thinking") == 1
    assert collector.kinds == ["long_wait"]
    assert "it thought for 2m30s" in collector.pings[0].text


def test_a_tool_a_person_and_sleep_are_no_long_wait(home, collector):
    collector.poll()
    log = ClaudeLog(home, clock=collector.clock).ask().hidden(20, writes=[10])
    stay_awake(collector, 300)  # the tool runs, or waits for permission
    log.result().hidden(20, text=10, seconds=2)
    stay_awake(collector, 300)
    log.ask()
    collector.poll(after=3_600)  # no step for an hour
    log.hidden(20, text=10, seconds=3_605)
    assert collector.poll()("replies_total") == 3
    assert collector.kinds == []
