import shutil
from collections import Counter

import pytest

from otel_overthink.store import outbox
from tests.support.logs import PiLog, install
from tests.support.otlp import drain
from tests.support.processes import attributes


def send(collector, after=1):
    collector.poll()
    collector.poll(after=after)
    drain(collector)


def names(backend):
    return Counter(span.name for span in backend.spans())


def test_a_turn_is_one_trace_with_the_logs_own_times(home, collector, backend):
    collector.poll()
    start = int(collector.now) + 1
    collector.now += 20
    PiLog(home).ask(at=start).reply(6_000, 40, tokens=1_600, at=start + 9, seconds=8).reply(tool=None, at=start + 12)
    send(collector)
    chat, big, small, last, turn = backend.spans()
    assert [span.name for span in backend.spans()] == ["chat m1", "thinking", "thinking", "chat m1", "invoke_agent"]
    assert len({span.trace_id for span in backend.spans()}) == 1
    assert (turn.parent_span_id, chat.parent_span_id, last.parent_span_id) == (b"", turn.span_id, turn.span_id)
    assert big.parent_span_id == small.parent_span_id == chat.span_id
    seconds = [(s.start_time_unix_nano / 1e9 - start, s.end_time_unix_nano / 1e9 - start) for s in (turn, chat, big)]
    assert seconds == [(0, 12), (1, 9), (1, 9)]
    assert (
        attributes(chat).items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "m1",
            "gen_ai.conversation.id": "s1",
            "gen_ai.usage.reasoning.output_tokens": 1_600,
            "gen_ai.response.finish_reasons": ["tool_call"],
        }.items()
    )
    assert [attributes(big)[f"overthink.block.{key}"] for key in ("chars", "level", "timing")] == [
        6_000,
        "warn",
        "reply",
    ]


@pytest.mark.parametrize("ending", ["the next turn", "inactivity"])
def test_invoke_agent_is_sent_once_when_the_turn_ends(home, collector, backend, ending):
    collector.poll()
    log = PiLog(home, clock=collector.clock).ask().reply(10)
    send(collector)
    assert names(backend) == {"chat m1": 1, "thinking": 1}
    if ending == "the next turn":
        log.ask()
    else:
        send(collector, after=1801)
        log.reply(tool=None)
    send(collector)
    send(collector, after=4000)
    assert names(backend)["invoke_agent"] == 1


def test_history_is_sent_only_when_asked_for_and_then_once(home, collector, backend):
    log = PiLog(home)
    for ago in (9000, 4000):
        log.ask(at=collector.now - ago).reply(10, tool=None, at=collector.now - ago + 5)
    send(collector)
    assert backend.spans() == []
    for _ in range(2):
        with collector.store.write() as db:
            outbox.queue_history(db, collector.now - 5000)
        send(collector)
    assert names(backend) == {"invoke_agent": 1, "chat m1": 1, "thinking": 1}


def test_a_new_store_sends_the_same_spans(home, collector, backend):
    install("copilot/subagent", home)
    collector.export_since, collector.now = 0, 1.8e9
    send(collector)
    first = backend.spans()
    collector.stop()
    shutil.rmtree(collector.folder)
    send(collector)
    assert len({span.span_id for span in first}) == len(first) == 10
    assert backend.spans()[len(first) :] == first


def test_nothing_is_queued_without_an_endpoint(home, collector):
    collector.poll()
    PiLog(home, clock=collector.clock).ask().reply(10, tool=None)
    collector.poll()
    assert collector.poll(after=5)("export_backlog_spans") == 0
