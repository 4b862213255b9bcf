"""The local server. It keeps no state per reader: every request carries its own."""

import os
import socket
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

import uvicorn
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from gridbayes.course.book import Book
from gridbayes.course.exchange import MOST_BYTES, respond
from gridbayes.errors import Error
from gridbayes.web.guard import LocalOnly
from gridbayes.web.workbench.routes import routes as workbench

HOST = "127.0.0.1"
# Not `mimetypes`: on Windows it trusts the registry, which often calls scripts plain text.
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".woff2": "font/woff2",
}
NOT_FOUND = Markup(
    '<article class="article"><header class="opening"><h1>There is no such page</h1></header>'
    "<p>Check the address, or choose a lesson under Contents.</p></article>"
)


def create_app(lessons: Path | None = None) -> Starlette:
    """Builds the course, running every lesson's checks, and returns the app that serves it."""
    book = Book(lessons)
    files = book.files()

    async def file(request: Request) -> Response:
        path = request.path_params["path"] or "index.html"
        if path not in files:
            return HTMLResponse(book.page("No such page", NOT_FOUND, root="/"), 404)
        return Response(files[path], media_type=TYPES[Path(path).suffix])

    async def simulate(request: Request) -> Response:
        # A step takes a few milliseconds: less than it would wait for a thread on a busy server.
        simulator = book.simulators.get(request.path_params["address"])
        if simulator is None:
            return PlainTextResponse("There is no such simulator. Reload the page.", 404)
        return Response(respond(simulator, await request.body()), media_type="application/json")

    async def refuse(_: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error), 400)

    routes = [
        Route("/simulators/{address}", simulate, methods=["POST"], max_body_size=MOST_BYTES),
        *workbench(book),
        Route("/{path:path}", file),
    ]
    return Starlette(
        routes=routes, middleware=[Middleware(LocalOnly)], exception_handlers={Error: refuse}
    )


def serve(port: int = 0, open_browser: bool = True, lessons: Path | None = None) -> None:
    """Serves the course on this machine until Ctrl-C. Port 0 takes any free one."""
    with suppress(KeyboardInterrupt), listen(port) as listener:
        config = uvicorn.Config(
            create_app(lessons),
            log_level="warning",
            timeout_keep_alive=600,
            timeout_graceful_shutdown=2,
        )
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"The course is at {url}\nPress Ctrl-C to stop.", flush=True)
        if open_browser:  # some browsers do not return until they are closed
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        uvicorn.Server(config).run([listener])


def listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise Error(f"There is no port {port}. Choose one from 1024 to 65535, or leave it out.")
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise Error(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0).lower()}. "
            "Choose another, or leave the port out to take a free one."
        ) from None
    # Without this, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
