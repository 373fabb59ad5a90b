"""Reads a slice of a log into a batch that holds no text. This runs in worker processes too."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from otel_overthink.core.records import Record, Reply
from otel_overthink.core.repetition import examine, forget_text
from otel_overthink.sources.reading import Checkpoint, Reading, explain
from otel_overthink.tail.files import UnreadableError

SLICE_BYTES = 4 << 20


class Job(NamedTuple):
    path: str
    checkpoint: Checkpoint


class Batch(msgspec.Struct, array_like=True):
    records: list[Record]
    checkpoint: Checkpoint
    bytes_read: int
    problem: str


def read_batch(job: Job, aliases: Mapping[str, str], examine_from: float) -> Batch:
    """Looking for loops costs more than counting, so it is done only for replies from `examine_from` on."""
    reading = Reading(job.path, job.checkpoint, aliases, max_bytes=SLICE_BYTES)
    records, problem = [], ""
    try:
        for record in reading:
            if type(record) is Reply and record.blocks:
                if record.end >= examine_from:
                    examine(record)
                forget_text(record)
            records.append(record)
    except (OSError, UnreadableError) as error:
        problem = explain(error)
    except Exception as error:  # one log must never stop the counting of the others
        problem = f"{type(error).__name__} in the reader; please report this"
    return Batch(records, reading.checkpoint, reading.bytes_read, problem)


def read_packed(jobs: list[Job], aliases: Mapping[str, str], examine_from: float) -> list[bytes]:
    """MessagePack crosses between processes several times faster than pickle."""
    return [msgspec.msgpack.encode(read_batch(job, aliases, examine_from)) for job in jobs]


unpack = msgspec.msgpack.Decoder(Batch).decode
