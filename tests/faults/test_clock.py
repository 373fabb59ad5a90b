"""The clock jumps, or a record's own time is wrong."""

import pytest

from tests.support.logs import PiLog
from tests.support.otlp import drain

HOUR, YEAR = 3600, 365 * 86_400


@pytest.mark.parametrize("jump", [-YEAR, -HOUR, -60, 60, HOUR, YEAR])
@pytest.mark.parametrize("restart", [False, True])
def test_after_a_jump_each_step_up_still_pings_once(jump, restart, home, collector, backend):
    collector.poll()
    log = PiLog(home, clock=collector.clock).ask().reply(6_000)
    collector.poll()
    collector.now += jump
    (collector.start() if restart else collector).poll()
    log.reply(6_000).reply(13_000, tool=None)
    metrics = collector.poll()
    assert (metrics("chars_total"), metrics("session_level"), collector.kinds) == (25_000, 3, ["warn", "critical"])
    collector.poll(after=1)
    metrics = collector.poll(after=2 * HOUR)
    assert (metrics("session_level"), metrics("phase_replies_total")) == (None, 3)
    drain(collector)
    assert len(backend.spans()) == 7


def test_a_step_up_while_the_collector_was_away_pings_although_the_clock_went_back(home, collector):
    collector.poll()
    collector.now -= HOUR
    collector.poll()
    collector.stop()
    PiLog(home, clock=collector.clock).ask().reply(6_000)
    collector.poll(after=10)
    assert collector.kinds == ["warn"]


def test_history_dated_in_the_future_counts_pings_nobody_and_goes_inactive(home, collector):
    PiLog(home).ask(at=collector.now + YEAR).reply(13_000, at=collector.now + YEAR)
    assert collector.poll()("chars_total") == 13_000
    metrics = collector.poll(after=HOUR)
    assert (metrics("session_level"), metrics("phase_replies_total"), collector.pings) == (None, 1, [])


def test_an_agent_whose_clock_is_ahead_pings_once_and_goes_inactive(home, collector):
    collector.poll()
    log = PiLog(home, clock=lambda: collector.now + YEAR).ask().reply(13_000)
    assert collector.poll()("session_level") == 3
    metrics = collector.poll(after=HOUR)
    assert (metrics("session_level"), metrics("phase_replies_total")) == (None, 1)
    log.reply(13_000)
    assert (collector.start().poll()("chars_total"), collector.kinds) == (26_000, ["critical"])
