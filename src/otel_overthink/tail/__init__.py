"""Follows files, and knows nothing of agents: an appended file, a rewritten document, a SQLite database."""
