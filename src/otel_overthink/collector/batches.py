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
    modified: float


class Batch(msgspec.Struct, array_like=True):
    records: list[Record]
    checkpoint: Checkpoint
    bytes_read: int
    problem: str


def read_batch(job: Job, aliases: Mapping[str, str], examine_from: float) -> Batch:
    """Before `examine_from`, history is only counted: exact times and the search for loops cost more."""
    reading = Reading(job.path, job.checkpoint, aliases, max_bytes=SLICE_BYTES, quick=job.modified < examine_from)
    records: list[Record] = []
    problem = ""
    last: Record | None = None
    try:
        for record in reading:
            # Judged alone, a reply's first line could look cut off.
            if (
                type(record) is Reply
                and type(last) is Reply
                and (record.key, record.session) == (last.key, last.session)
            ):
                records[-1] = last = last.merged(record)
            else:
                records.append(last := record)
    except (OSError, UnreadableError) as error:
        problem = explain(error)
    except Exception as error:  # one log must never stop the counting of the others
        problem = f"{type(error).__name__} in the reader; please report this"
    for record in records:
        if type(record) is Reply and record.blocks:
            if record.end >= examine_from:
                examine(record)
            forget_text(record)
    return Batch(records, reading.checkpoint, reading.bytes_read, problem)


def read_packed(jobs: list[Job], aliases: Mapping[str, str], examine_from: float) -> list[bytes]:
    """MessagePack crosses between processes several times faster than pickle."""
    return [msgspec.msgpack.encode(read_batch(job, aliases, examine_from)) for job in jobs]


unpack = msgspec.msgpack.Decoder(Batch).decode
