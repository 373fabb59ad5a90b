"""Adds an invented agent, whose logs in ~/.notebot have one line for each prompt or reply."""

from pathlib import Path

from otel_overthink.plugin import Agent, LineReader, Place, Reply, Turn, add_thinking, key_of, session_of, when


class NotebotLog(LineReader):
    name = "notebot"
    whole_replies = True

    asked: float = 0  # fields are saved with the position in the log

    @staticmethod
    def recognises(record):
        return "notebot" in record

    def read(self, record):
        session, at = session_of("notebot", record["chat"]), when(record["at"])
        key = key_of(f"notebot/{record['id']}")
        if record["notebot"] == "prompt":
            self.asked = at
            yield Turn(session, key, at)
        elif record["notebot"] == "reply":
            reply = Reply(session, key, record["model"], self.asked, at, stop="stop")
            add_thinking(reply, record.get("thought"))
            yield reply


AGENT = Agent("notebot", (NotebotLog,), lambda: [Place(Path.home() / ".notebot", "*.jsonl", NotebotLog)], "text")
