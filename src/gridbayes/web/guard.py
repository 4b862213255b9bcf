"""Keeps other websites away from a server that is meant for this machine's own browser."""

import re
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
HEADERS = {
    "cache-control": "no-cache",
    "content-security-policy": "frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
}


@dataclass
class LocalOnly:
    """A foreign Host is DNS rebinding; a foreign Origin is another site's script or form."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        answer = self.app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            if not LOCAL.fullmatch(host):
                answer = PlainTextResponse("Unknown Host. Use 127.0.0.1 or localhost.", 400)
            elif headers.get("origin") not in (None, f"http://{host}"):
                answer = PlainTextResponse("Foreign Origin. Use this server's own pages.", 403)
        await answer(scope, receive, send_with_headers)
