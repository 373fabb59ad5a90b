import sqlite3
from contextlib import closing

import pytest

from otel_overthink.tail.database import open_database
from otel_overthink.tail.files import UnreadableError


@pytest.mark.parametrize("statement", ["SELECT * FROM credential", "DELETE FROM part"])
def test_other_tables_and_writes_are_refused(tmp_path, statement):
    with closing(sqlite3.connect(path := tmp_path / "odd name?#.db")) as db:
        db.executescript("CREATE TABLE part (a); CREATE TABLE credential (secret); INSERT INTO part VALUES (1)")
    with open_database(str(path), {"part"}) as db:
        assert db.execute("SELECT a FROM part").fetchone()[0] == 1
    with pytest.raises(UnreadableError, match=r"prohibited|readonly"), open_database(str(path), {"part"}) as db:
        db.execute(statement)
