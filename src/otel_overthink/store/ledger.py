"""Counts records into the store, each once. One Ledger serves one transaction."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from otel_overthink.core import metrics
from otel_overthink.core.records import NO_SESSION, Record, Reply, Session, Skipped, Turn, key_of, session_key
from otel_overthink.core.tally import Tally
from otel_overthink.store import deliveries, seen
from otel_overthink.store.account import Account
from otel_overthink.store.database import Db, Store, insert_rows
from otel_overthink.store.prune import kept_since
from otel_overthink.store.settle import SETTLE_SECONDS, Settling
from otel_overthink.store.state import (
    SessionState,
    TurnState,
    decode_reply,
    encode,
    load_session,
    load_turn,
    replies_of,
    save_turn,
)
from otel_overthink.store.terms import Terms
from otel_overthink.store.totals import Totals

CLOCK_SKEW_SECONDS = 300
_TURN_BITS = (1 << 44) - 1


class Ledger:
    def __init__(self, db: Db, terms: Terms, now: float) -> None:
        self.db, self.terms, self.now = db, terms, now
        self.totals = Totals(db)
        self.pinged = False
        self._accounts: dict[int, Account] = {}
        self._turns: dict[int, TurnState] = {}
        self._new_keys: dict[int, int | None] = {}
        self._new_replies: defaultdict[int, dict[int, Reply]] = defaultdict(dict)  # by turn, then by id
        self._turn_of_new_reply: dict[int, int] = {}
        self._opened_turns: set[int] = set()
        row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'replies'").fetchone()
        self._last_reply: int = row[0] if row else 0

    def add(self, records: Sequence[Record], *, history_before: float | None = None) -> None:
        """Count a log's records in order. In a catch-up, pass the time at which its place was first watched."""
        live_from, live_until = self.now - self.terms.config.active_seconds, math.inf
        if history_before is not None:
            live_from, live_until = max(live_from, history_before), self.now + CLOCK_SKEW_SECONDS
        stored, new = seen.among(self.db, [record.key for record in records]), self._new_keys
        session = account = None
        for record in records:
            key = record.key
            is_new = key not in stored and key not in new
            if isinstance(record, Skipped):
                if is_new:
                    new[key] = None
                    self.totals.add(metrics.SKIPPED, (record.agent, record.reason))
                continue
            if record.session != session or account is None:
                session, account = record.session, self.account(record.session)
            live = live_from <= record.end <= live_until
            if not is_new:
                if isinstance(record, Reply) and (reply_id := stored.get(key) or new.get(key)):
                    self._revise(account, reply_id, record, live)
            elif account.tally.admits(record):
                account.note(record.start, record.end, live=live)
                if isinstance(record, Turn):
                    new[key] = None
                    self._begin_turn(account, key, record.start)
                    account.tally.user_turns += 1
                else:
                    account.count(record)
                    turn = self.turn(account.state.turn) or self._begin_turn(account, key_of(f"{key}"), record.start)
                    new[key] = self.keep(record, account.state.turn, turn, live)

    def claim(self, key: int) -> bool:
        """True the first time that a key is claimed."""
        if is_new := key not in self._new_keys and not seen.among(self.db, [key]):
            self._new_keys[key] = None
        return is_new

    def account(self, session: Session) -> Account:
        key = session_key(session.agent, session.id)
        if key not in self._accounts:
            state = load_session(self.db, key) or SessionState(Tally(session))
            self._accounts[key] = Account(key, state, self.terms.config, self.now)
        return self._accounts[key]

    def turn(self, key: int) -> TurnState | None:
        """The turn, which will be saved and settled again. None if it is unknown or was pruned."""
        if (turn := self._turns.get(key)) is None and (turn := load_turn(self.db, key)):
            self._turns[key] = turn
        return turn

    def open_turn(self, key: int, session: int, role: str, start: float) -> TurnState:
        turn = self._turns[key] = TurnState(session, role, start, start)
        self._opened_turns.add(key)
        return turn

    def dissolve_turn(self, key: int) -> list[Reply]:
        """Removes an unsettled turn, and returns its replies for the caller to keep in another."""
        replies = [reply for _, reply in replies_of(self.db, key)]
        self._turns.pop(key, None)
        self.db.execute("DELETE FROM replies WHERE turn = ?", (key,))
        self.db.execute("DELETE FROM turns WHERE key = ?", (key,))
        return [*replies, *self._new_replies.pop(key, {}).values()]

    def keep(self, reply: Reply, turn_key: int, turn: TurnState, live: bool, *, export: bool = True) -> int:
        """Store a counted reply in a turn, and return its id."""
        reply_id = self._last_reply = self._last_reply + 1
        if reply.end > turn.end:
            turn.end = reply.end
        if live:
            turn.live = True
        since = self.terms.export_since
        if since is not None and export and not turn.export_from and (live or since <= reply.end <= self.now):
            turn.export_from = reply_id
        reply.session = NO_SESSION
        self._new_replies[turn_key][reply_id] = reply
        self._turn_of_new_reply[reply_id] = turn_key
        return reply_id

    def save(self) -> None:
        db = self.db
        for key, turn in self._turns.items():
            self._save_turn(key, turn)
        seen.add(db, self._new_keys)
        rows = [(n, turn, encode(reply)) for turn, new in self._new_replies.items() for n, reply in new.items()]
        insert_rows(db, "replies", rows)
        for key, account in self._accounts.items():
            if account.changed:
                account.close(self.totals)
                row = (key, account.tally.session.agent, account.state.last_at, encode(account.state))
                db.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?)", row)
                for ping in account.pings:
                    deliveries.queue(db, ping, self.terms.targets)
                    self.pinged = True
        self.totals.save()

    def _save_turn(self, key: int, turn: TurnState) -> None:
        turn.changed = self.now if turn.live else 0
        if turn.live or not (turn.over and key in self._opened_turns):
            save_turn(self.db, key, turn, self.now + SETTLE_SECONDS if turn.live else self.now)
            return
        # Most of a history is whole turns. They are settled at once, and not stored only to be pruned.
        agent, replies = self._accounts[turn.session].tally.session.agent, self._new_replies[key]
        due = Settling(self.db, self.terms, self.totals, self.now, key, turn, agent).run(list(replies.items()))
        if due or turn.export_from or turn.end >= kept_since(self.terms.config, self.now):
            save_turn(self.db, key, turn, due)
        else:
            self._new_keys |= {reply.key: None for reply in self._new_replies.pop(key).values()}

    def _begin_turn(self, account: Account, key: int, start: float) -> TurnState:
        if previous := self.turn(account.state.turn):
            previous.over = True
        # With their session's high bits, its turns lie together on disk, and so do their replies in the index.
        account.state.turn = key = account.key & ~_TURN_BITS | key & _TURN_BITS
        return self.open_turn(key, account.key, account.tally.session.agent, start)

    def _revise(self, account: Account, reply_id: int, report: Reply, live: bool) -> None:
        if (turn_key := self._turn_of_new_reply.get(reply_id)) is not None:
            before = self._new_replies[turn_key][reply_id]
        elif row := self.db.execute("SELECT turn, body FROM replies WHERE id = ?", (reply_id,)).fetchone():
            turn_key, before = row[0], decode_reply(row[1])
        else:
            return  # pruned
        after = before.merged(report)
        if after == before:
            return
        turn = self._turns.get(turn_key) or load_turn(self.db, turn_key)
        if not turn or turn.session != account.key:
            return  # a copy in another session
        self._turns[turn_key] = turn
        turn.end = max(turn.end, after.end)
        account.note(after.start, after.end, live=live)
        account.count(after, before)
        if reply_id in self._turn_of_new_reply:
            self._new_replies[turn_key][reply_id] = after
        else:
            self.db.execute("UPDATE replies SET body = ? WHERE id = ?", (encode(after), reply_id))


@contextmanager
def counting(store: Store, terms: Terms, now: float, *, bulk: bool = False) -> Iterator[Ledger]:
    with store.write(bulk=bulk) as db:
        ledger = Ledger(db, terms, now)
        yield ledger
        ledger.save()
    if ledger.pinged:
        terms.on_ping()
