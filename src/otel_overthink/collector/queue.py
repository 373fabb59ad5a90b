"""The order in which logs are read.

A *family* is a set of logs that can hold copies of each other's records, so that its members must be read in
`reading_order`. Most logs are a family of one. Families take turns, and the recently changed go first.
"""

from bisect import insort
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path

from otel_overthink.agents import READERS
from otel_overthink.agents.reader import LineReader
from otel_overthink.sources.roots import Root, reading_order


class ReadingQueue:
    def __init__(self) -> None:
        self._families: OrderedDict[str, list[tuple[tuple[int, float, str], str]]] = OrderedDict()
        self._family_of: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._family_of)

    def __iter__(self) -> Iterator[str]:
        return (path for members in self._families.values() for _, path in members)

    def add(self, path: str, root: Root, reader: str, *, urgent: bool) -> str:
        """Returns the log's family."""
        if (family := self._family_of.get(path)) is None:
            kind = READERS[reader]
            family = str(kind.family(Path(path))) if issubclass(kind, LineReader) else root.agent
            order = (0, 0.0, path) if family == path else reading_order(path, reader)
            insort(self._families.setdefault(family, []), (order, path))
            self._family_of[path] = family
        if urgent:
            self._families.move_to_end(family, last=False)
        return family

    def next_of(self, family: str) -> str | None:
        return self._families[family][0][1] if family in self._families else None

    def remove(self, path: str) -> None:
        if (family := self._family_of.pop(path, None)) is not None:
            members = self._families[family]
            del members[next(index for index, member in enumerate(members) if member[1] == path)]
            if not members:
                del self._families[family]
