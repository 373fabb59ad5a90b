"""`scan` and the first import, beside an earlier commit's: `python -m benchmarks.release COMMIT [--mb 1000]`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.histories import claude_history, pi_history
from benchmarks.timing import moment_when, scratch_processes, seconds


def scan(command, home):
    return seconds([*command, "scan", "--json"], home)


def first_import(command, home):
    with scratch_processes(home) as processes:
        (config := processes.folder / "config.toml").write_text("keep_days = 3650")
        began = time.perf_counter()
        flags = ["--state-dir", processes.folder / "state", "--config", config]
        collector = processes.collector(*flags, wait=False, command=command)
        return moment_when(lambda: "ready;" in collector.output, 0.05) - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--mb", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", args.commit, "src"])
        subprocess.run(["tar", "-xC", earlier], input=archive, check=True)
        sources = (Path("src").absolute(), Path(earlier, "src"))
        commands = [["env", f"PYTHONPATH={source}", sys.executable, "-m", "otel_overthink"] for source in sources]
        for name, home in (("Pi", pi_history(args.mb)), ("Claude Code", claude_history(args.mb))):
            for work in (scan, first_import):
                # They take turns, and the first round only fills the caches.
                times = [[work(command, home) for command in commands] for _ in range(args.rounds + 1)][1:]
                now, then = (median(column) for column in zip(*times, strict=True))
                ratio = median(one / other for one, other in times)
                print(f"{name}, {work.__name__}: {now:.2f} s against {then:.2f} s, ratio {ratio:.2f}", flush=True)


if __name__ == "__main__":
    main()
