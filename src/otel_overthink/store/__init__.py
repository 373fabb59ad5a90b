"""The SQLite store: counts, positions in the logs, and the queues of spans and pings. It holds no text."""
