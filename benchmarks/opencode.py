"""How soon the real OpenCode's plugin gets a ping for a streaming block: `python -m benchmarks.opencode`."""

import random
import re
import time

from benchmarks.timing import moment_when, scratch_processes, spread
from benchmarks.warning import CRITICAL_CHARS
from tests.support.harness import COMMAND
from tests.support.mock_model import CHUNK
from tests.support.opencode import PACKAGES, OpenCode

RUNS = 20


def delays(processes, version):
    opencode, collector = OpenCode(processes, version), processes.collector()
    processes.finish(*COMMAND, "install", "opencode")
    # A session pings once, so each block is a new sub-agent's.
    opencode.model(*[f"0:{opencode.delegation}", "14000:"] * RUNS, "0:", speed=8_000)
    last_calm = (CRITICAL_CHARS - 1) // CHUNK * CHUNK
    waiting = rf"session_max_block_chars\S+ {last_calm}\.0"
    before = opencode.hold_at(last_calm)
    opencode.run("hello")
    for number in range(1, RUNS + 1):
        moment_when(lambda: re.search(waiting, collector.get("/metrics").text), every=0.1)
        time.sleep(random.random() / 5)  # anywhere between two of the plugin's ticks
        after = opencode.hold_at(last_calm + 10 * CHUNK)
        before.unlink()
        passed = time.perf_counter()
        yield moment_when(lambda count=number: collector.pings.count("CRITICAL") == count) - passed
        before.touch()
        after.unlink()


def main():
    for version in PACKAGES:
        with scratch_processes() as processes:
            samples = list(delays(processes, version))
        print(f"OpenCode {version}, char {CRITICAL_CHARS:,} of a streaming block to the ping:", spread(samples))


if __name__ == "__main__":
    main()
