"""A ping in words, for the targets outside the terminal."""

from typing import NamedTuple
from urllib.parse import quote

from otel_overthink.count.pings import Ping

# Each service has its own markup for links and mentions, so these become their inert full-width twins.
_INERT = {ord(char): ord(char) + 0xFEE0 for char in "<>&[]@`*\\"}


class Message(NamedTuple):
    title: str
    body: str


def message_of(ping: Ping, page: str) -> Message:
    session = ping.session
    link = f"{page}/#/session/{session.agent}/{quote(session.id, safe='')}" if session.id else f"{page}/"
    title, body = f"{ping.headline}: {ping.model}", f"{ping.who}: {ping.figure}. {ping.advice}"
    return Message(title.translate(_INERT), f"{body.translate(_INERT)}\n{link}")
