"""Metric values that live in the store, with bounded labels."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence

import orjson

from otel_overthink.core import metrics
from otel_overthink.core.metrics import Metric
from otel_overthink.core.names import OVERFLOW
from otel_overthink.store.database import Db, get_meta, set_meta

Labels = tuple[str, ...]
MAX_VALUES = {"model": 100, "role": 50}  # for each agent; later ones are labelled `other`
_ADD = "INSERT INTO totals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value"
_ADD_SIZE = "INSERT INTO block_sizes VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET blocks = blocks + excluded.blocks"


class Totals:
    """Gathers one transaction's additions."""

    def __init__(self, db: Db) -> None:
        self._db = db
        self._sums: defaultdict[tuple[str, Labels], float] = defaultdict(float)
        self._sizes: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        self._admitted: dict[str, list[str]] = {}

    def bounded(self, kind: str, agent: str, value: str) -> str:
        name = f"{kind}s of {agent}"
        if name not in self._admitted:
            self._admitted[name] = orjson.loads(get_meta(self._db, name, "[]"))
        admitted = self._admitted[name]
        if value not in admitted:
            if len(admitted) >= MAX_VALUES[kind]:
                return OVERFLOW
            admitted.append(value)
            set_meta(self._db, name, orjson.dumps(admitted))
        return value

    def add(self, metric: Metric, labels: Labels, amount: float = 1) -> None:
        self._sums[metric.name, labels] += amount

    def put(self, metric: Metric, labels: Labels, value: float) -> None:
        self._db.execute("INSERT OR REPLACE INTO totals VALUES (?, ?, ?)", (metric.name, _text(labels), value))

    def observe(self, agent: str, model: str, block_sizes: Sequence[int]) -> None:
        self._sizes[agent, model].update(block_sizes)

    def save(self) -> None:
        if self._sizes:
            edges = stored_edges(self._db)
            for (agent, model), sizes in self._sizes.items():
                self._db.executemany(_ADD_SIZE, [(agent, model, *entry) for entry in sorted(sizes.items())])
                buckets = [0] * (len(edges) + 1)
                for size, blocks in sizes.items():
                    buckets[bisect_left(edges, size)] += blocks
                for bucket, blocks in enumerate(buckets):
                    if blocks:
                        self.add(metrics.BLOCK_CHARS, (agent, model, str(bucket)), blocks)
        self._db.executemany(_ADD, [(name, _text(labels), value) for (name, labels), value in self._sums.items()])
        self._sums.clear()
        self._sizes.clear()


def _text(labels: Labels) -> str:
    return orjson.dumps(labels).decode()


def add_total(db: Db, metric: Metric, labels: Labels, amount: float) -> None:
    db.execute(_ADD, (metric.name, _text(labels), amount))


def stored_edges(db: Db) -> list[int]:
    edges: list[int] = orjson.loads(get_meta(db, "edges", "[]"))
    return edges


def use_edges(db: Db, edges: list[int]) -> None:
    if edges == stored_edges(db):
        return
    set_meta(db, "edges", orjson.dumps(edges))
    db.execute("DELETE FROM totals WHERE metric = ?", (metrics.BLOCK_CHARS.name,))
    totals = Totals(db)
    for agent, model, chars, blocks in db.execute("SELECT * FROM block_sizes"):
        totals.add(metrics.BLOCK_CHARS, (agent, model, str(bisect_left(edges, chars))), blocks)
    totals.save()


def read_totals(db: Db) -> dict[str, dict[Labels, float]]:
    """By metric name. The histogram's last label is the index of a bucket, which is not cumulative."""
    found: defaultdict[str, dict[Labels, float]] = defaultdict(dict)
    for name, labels, value in db.execute("SELECT * FROM totals"):
        found[name][tuple(orjson.loads(labels))] = value
    return found
