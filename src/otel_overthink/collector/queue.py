"""The order in which logs are read.

The logs of a reader's `family` are read in `reading_order`, and any other log is a family of one. Families take
turns, and the recently changed go first.
"""

from bisect import insort
from collections import OrderedDict
from collections.abc import Callable, Iterator

from otel_overthink.agents.registry import READERS
from otel_overthink.sources.roots import reading_order


class ReadingQueue:
    def __init__(self) -> None:
        self._families: OrderedDict[str, list[tuple[int, float, str]]] = OrderedDict()
        self._places: dict[str, tuple[str, tuple[int, float, str]]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return (path for members in self._families.values() for *_, path in members)

    def add(self, path: str, reader: str, *, first: bool) -> None:
        if path not in self._places:
            family = READERS[reader].family or path
            order = (0, 0.0, path) if family == path else reading_order(path, reader)
            insort(self._families.setdefault(family, []), order)
            self._places[path] = (family, order)
        if first:
            self._families.move_to_end(self._places[path][0], last=False)

    def next_for(self, path: str, modified: Callable[[str], float], begins: Callable[[str], float]) -> str | None:
        """The log to read now, so that this one can be read ahead of its turn. None once it has been read.

        It can hold copies only from an older log that was written to after its own first record.
        """
        if path not in self._places:
            return None
        family, order = self._places[path]
        while older := self._families[family][: self._families[family].index(order)]:
            since = min(begins(order[2]), order[1])
            if not (source := next((one for one in older if max(one[1], modified(one[2])) >= since), None)):
                break
            order = source
        return order[2]

    def remove(self, path: str) -> None:
        if place := self._places.pop(path, None):
            self._families[place[0]].remove(place[1])
            if not self._families[place[0]]:
                del self._families[place[0]]
