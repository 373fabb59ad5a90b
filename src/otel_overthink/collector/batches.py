"""Reads slices of logs into batches that hold no text, with worker processes to read ahead of the counting."""

from collections.abc import Iterable, Mapping
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from typing import NamedTuple

import msgspec

from otel_overthink.count.repetition import examine, forget_text
from otel_overthink.records import Record, Reply
from otel_overthink.sources.reading import Checkpoint, Reading
from otel_overthink.sources.workers import start_workers, stop_workers, usable_cores

MAX_WORKERS = 4  # more cannot be kept busy by the one process that writes the store
BUNDLES_AHEAD = 20
BUNDLE_FILES = 64
SLICE_BYTES = 4 << 20


class Job(NamedTuple):
    path: str
    checkpoint: Checkpoint
    modified: float
    at_rest: bool = True


class Batch(msgspec.Struct, array_like=True):
    records: list[Record]
    checkpoint: Checkpoint
    bytes_read: int
    problem: str


def read_batch(job: Job, aliases: Mapping[str, str], examine_from: float) -> Batch:
    """Before `examine_from`, history is only counted: the search for loops costs more."""
    quick = job.modified < examine_from
    reading = Reading(job.path, job.checkpoint, aliases, max_bytes=SLICE_BYTES, quick=quick, at_rest=job.at_rest)
    records = [record for page in reading for record in page]
    for record in records:
        if type(record) is Reply and record.blocks:
            if record.end >= examine_from:
                examine(record)
            forget_text(record)
    return Batch(records, reading.checkpoint, reading.bytes_read, reading.problem)


def read_packed(jobs: list[Job], aliases: Mapping[str, str], examine_from: float) -> list[bytes]:
    """MessagePack crosses between processes several times faster than pickle."""
    return [msgspec.msgpack.encode(read_batch(job, aliases, examine_from)) for job in jobs]


unpack = msgspec.msgpack.Decoder(Batch).decode


class ReadAhead:
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._aliases = aliases
        self._pool: ProcessPoolExecutor | None = None
        self._ordered: dict[str, tuple[Future[list[bytes]], int]] = {}

    @property
    def running(self) -> bool:
        return self._pool is not None

    def start(self) -> None:
        if not self._pool and usable_cores() > 1:
            self._pool = start_workers(min(usable_cores() - 1, MAX_WORKERS))

    def stop(self) -> None:
        if self._pool:
            stop_workers(self._pool)
        self._pool, self._ordered = None, {}

    def order(self, upcoming: Iterable[tuple[Job, int]], examine_from: float) -> None:
        """Takes jobs with their unread bytes, the most urgent first."""
        room = BUNDLES_AHEAD - len({future for future, _ in self._ordered.values()})
        bundle: list[Job] = []
        size = 0
        for job, unread in upcoming if room > 0 else ():
            if job.path not in self._ordered:
                bundle.append(job)
                size += unread
            if size >= SLICE_BYTES or len(bundle) >= BUNDLE_FILES:
                self._submit(bundle, examine_from)
                bundle, size, room = [], 0, room - 1
                if not room:
                    return
        self._submit(bundle, examine_from)

    def is_busy_with(self, path: str, *, patience: float) -> bool:
        return path in self._ordered and not wait([self._ordered[path][0]], patience).done

    def discard(self, path: str) -> None:
        self._ordered.pop(path, None)

    def take(self, job: Job, examine_from: float) -> Batch:
        """Reads here and now, unless a worker has the result."""
        future, index = self._ordered.pop(job.path, (None, 0))
        if future and future.done() and not future.exception():
            return unpack(future.result()[index])
        return read_batch(job, self._aliases, examine_from)

    def _submit(self, bundle: list[Job], examine_from: float) -> None:
        if bundle and self._pool:
            try:
                future = self._pool.submit(read_packed, bundle, self._aliases, examine_from)
            except (BrokenExecutor, OSError):
                self.stop()
            else:
                self._ordered |= {job.path: (future, index) for index, job in enumerate(bundle)}
