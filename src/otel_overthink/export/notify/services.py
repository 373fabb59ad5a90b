"""Slack, ntfy and the other services that Apprise reaches. Their URLs hold secrets, and are never shown."""

from hashlib import sha256

import apprise

from otel_overthink.count.events import Ping
from otel_overthink.errors import UserError
from otel_overthink.export.notify.notifier import message_of


class Service:
    def __init__(self, url: str, number: int, page: str) -> None:
        # Otherwise Apprise sends from a thread pool, which Python waits for at exit. Its sockets still time out.
        in_this_thread = apprise.AppriseAsset(async_mode=False, service_timeout=0)
        if (plugin := apprise.Apprise.instantiate(url, in_this_thread)) is None:
            raise UserError(
                f"notify URL {number} is not one that Apprise accepts, such as ntfys://HOST/TOPIC or json://HOST/PATH"
            )
        self.id = sha256(url.encode(errors="replace")).hexdigest()[:16]
        self.name = f"{plugin.service_name} (URL {number})"
        self._apprise, self._page = apprise.Apprise(plugin), page

    def send(self, ping: Ping) -> bool:
        title, body = message_of(ping, self._page)
        kind = apprise.NotifyType.WARNING if ping.is_mild else apprise.NotifyType.FAILURE
        return bool(self._apprise.notify(body, title, kind, apprise.NotifyFormat.TEXT))
