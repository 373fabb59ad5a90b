"""The key of every record ever counted.

Keys are hashes, so each new one lands on a page of its own, and a commit rewrites every such page. New keys
therefore gather in a small table, and move to the large one together.
"""

import orjson

from otel_overthink.store.database import Db, get_meta, insert_rows, set_meta

MAX_RECENT_KEYS = 120_000
_FIND = "SELECT found.key, reply FROM json_each(?1) AS wanted CROSS JOIN {} AS found ON found.key = wanted.value"
_FIND_IN_BOTH = f"{_FIND.format('seen')} UNION ALL {_FIND.format('seen_recently')}"


def among(db: Db, keys: list[int]) -> dict[int, int | None]:
    """Those of the keys that were counted, each with its reply's id."""
    return dict(db.execute(_FIND_IN_BOTH, (orjson.dumps(sorted(keys)).decode(),)))


def add(db: Db, new: dict[int, int | None]) -> None:
    if not new:
        return
    insert_rows(db, "seen_recently", [(key, new[key]) for key in sorted(new)])
    if (recent := get_meta(db, "recent keys", 0) + len(new)) >= MAX_RECENT_KEYS:
        db.execute("INSERT OR FAIL INTO seen SELECT * FROM seen_recently")
        db.execute("DELETE FROM seen_recently")
        recent = 0
    set_meta(db, "recent keys", recent)
