-- Version 1, which migrations.py brings up to date.

CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- How far each log was read. It is committed together with what was read.
CREATE TABLE files (path BLOB PRIMARY KEY, checkpoint BLOB NOT NULL);

-- The key of every record ever counted. Pruning spares it, so that a late copy is still recognised.
CREATE TABLE seen (key INTEGER PRIMARY KEY, reply INTEGER);
CREATE TABLE seen_recently (key INTEGER PRIMARY KEY, reply INTEGER);

CREATE TABLE sessions (key INTEGER PRIMARY KEY, agent TEXT NOT NULL, last_at REAL NOT NULL, state BLOB NOT NULL);
CREATE INDEX sessions_by_time ON sessions (last_at);

-- `due` is when a turn is next looked at, and NULL once it has ended.
CREATE TABLE turns (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    last_at REAL NOT NULL,
    due REAL,
    state BLOB NOT NULL
);
CREATE INDEX turns_by_due ON turns (due) WHERE due IS NOT NULL;
CREATE INDEX turns_by_session ON turns (session);

CREATE TABLE replies (id INTEGER PRIMARY KEY AUTOINCREMENT, turn INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX replies_by_turn ON replies (turn);

-- The ancestry of recently received spans, and the turns that belong to them. count/spans.py explains both.
CREATE TABLE span_links (
    span INTEGER PRIMARY KEY,
    parent INTEGER NOT NULL,
    role TEXT NOT NULL,
    conversation TEXT NOT NULL,
    weight INTEGER NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX span_links_by_parent ON span_links (parent);
CREATE TABLE span_turns (
    anchor INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (anchor, turn)
) WITHOUT ROWID;

-- Metric values. `labels` is a JSON list. They outlive the detail, so no counter falls.
CREATE TABLE totals (
    metric TEXT NOT NULL,
    labels TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (metric, labels)
) WITHOUT ROWID;

-- Exact sizes, from which the histogram is rebuilt when a threshold moves.
CREATE TABLE block_sizes (
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    chars INTEGER NOT NULL,
    blocks INTEGER NOT NULL,
    PRIMARY KEY (agent, model, chars)
) WITHOUT ROWID;

-- Unsent spans: a reply's, or the turn's own where `reply` is NULL.
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, turn INTEGER NOT NULL, reply INTEGER, spans INTEGER NOT NULL);

-- Unsent pings. `target` is a digest, since a URL can hold a secret.
CREATE TABLE deliveries (id INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, ping BLOB NOT NULL);
