"""Opens another program's SQLite database, in place and read-only."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from otel_overthink.tail.files import UnreadableError

SQLITE_MAGIC = b"SQLite format 3\0"
BUSY_SECONDS = 0.2


@contextmanager
def open_database(path: str, tables: Collection[str]) -> Iterator[sqlite3.Connection]:
    """These databases also hold credentials, so SQLite itself is told to refuse all but the named tables."""

    def authorise(action: int, table: str | None, *_: str | None) -> int:
        refused = action == sqlite3.SQLITE_READ and table not in tables
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    try:
        uri = f"{Path(path).absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS)) as db:
            db.row_factory = sqlite3.Row
            db.text_factory = lambda data: data.decode(errors="replace")
            db.set_authorizer(authorise)
            yield db
    except sqlite3.Error as error:
        raise UnreadableError(str(error)) from None


def table_names(path: str) -> set[str]:
    with open_database(path, {"sqlite_master"}) as db:
        return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
