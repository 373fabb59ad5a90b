"""What another package needs to add an agent. This is a public API, which docs/plugins.md describes."""

from otel_overthink.agents.fields import add_answer, add_thinking, add_tools, add_visible, session_of, when
from otel_overthink.agents.reader import Agent, DocumentReader, LineReader, Place, TableReader
from otel_overthink.records import Reply, Session, Turn, key_of

__all__ = [
    "Agent",
    "DocumentReader",
    "LineReader",
    "Place",
    "Reply",
    "Session",
    "TableReader",
    "Turn",
    "add_answer",
    "add_thinking",
    "add_tools",
    "add_visible",
    "key_of",
    "session_of",
    "when",
]
