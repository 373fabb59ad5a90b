"""Puts what was read into the store, together with how far it was read."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from otel_overthink.collector.batches import Batch
from otel_overthink.records import Record, Skipped
from otel_overthink.store.checkpoints import forget_checkpoints, save_checkpoint
from otel_overthink.store.database import Db, StoreError
from otel_overthink.store.writer import Writer

log = logging.getLogger(__name__)


class Slice(NamedTuple):
    path: str
    batch: Batch
    history_before: float | None


def commit(writer: Writer, now: float, slices: Sequence[Slice], vanished: Sequence[str]) -> None:
    try:
        with writer.counting(now, bulk=any(one.history_before is not None for one in slices)) as (engine, db):
            for one in slices:
                engine.add(one.batch.records, history_before=one.history_before)
            _save_places(db, slices, vanished)
    except StoreError:
        raise
    except Exception as error:  # one record must never stop the counting, now or at each restart
        log.warning("skipped a record that raised %s; please report this", type(error).__name__)
        # If a kill comes between these transactions, the records are read again and recognised.
        for one in slices:
            _count_around_faults(writer, now, one.batch.records, one.history_before)
        with writer.store.write() as db:
            _save_places(db, slices, vanished)


def _save_places(db: Db, slices: Sequence[Slice], vanished: Sequence[str]) -> None:
    forget_checkpoints(db, vanished)
    for one in slices:
        save_checkpoint(db, one.path, msgspec.msgpack.encode(one.batch.checkpoint))


def _count_around_faults(writer: Writer, now: float, records: list[Record], before: float | None) -> None:
    parts = [records]
    while parts:
        part = parts.pop()
        try:
            with writer.counting(now) as (engine, _):
                engine.add(part, history_before=before)
        except StoreError:
            raise
        except Exception:
            if half := len(part) // 2:
                parts += [part[half:], part[:half]]
            elif part and not isinstance(faulty := part[0], Skipped):
                parts.append([Skipped(faulty.session.agent, faulty.key, "unexpected")])
