"""The SQLite store: it saves and loads counts, positions in the logs, and the queues of spans and pings."""
