import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

PROGRAM = str(Path(sys.executable).with_name("otel-overthink"))


def bare_environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}


def seconds(command, home):
    start = time.perf_counter()
    subprocess.run(command, env=bare_environment(home), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def peak_megabytes(pid):
    """The process's own high-water mark. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def largest_process(command, home):
    """The peak memory of the command or any of its workers, in a run of its own since sampling costs time."""
    process, peak = psutil.Popen(command, env=bare_environment(home), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            peak = max(peak, *(peak_megabytes(one.pid) for one in [process, *process.children(recursive=True)]))
        time.sleep(0.005)
    return peak
