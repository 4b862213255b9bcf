"""The workbench's addresses on the local server."""

from pathlib import Path

from markupsafe import Markup
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from gridbayes import examples
from gridbayes.charts import join, tag
from gridbayes.course.book import Book
from gridbayes.report.pieces import stylesheet
from gridbayes.web.workbench import calculator
from gridbayes.web.workbench.job import MOST_TYPED, MOST_UPLOAD, Job, read_json
from gridbayes.web.workbench.workers import TIME_LIMIT, Workers

HEAD = Markup(
    """<meta http-equiv="Content-Security-Policy"
  content="default-src 'self'; style-src 'self' 'unsafe-inline'">
<link rel="stylesheet" href="/workbench/workbench.css">
<script src="/assets/reading.js" defer></script>
<script src="/workbench/workbench.js" defer></script>
<script src="/workbench/calculator.js" defer></script>"""
)


def routes(book: Book, time_limit: float = TIME_LIMIT) -> list[Route]:
    workers = Workers(time_limit)

    async def fit(request: Request) -> Response:
        try:
            job = Job.decode(await request.body())
        except ClientDisconnect:  # a newer edit came while the data were on their way
            return Response(status_code=400)
        lines = workers.run(job, request.is_disconnected)
        return StreamingResponse(lines, media_type="application/x-ndjson")

    async def table(request: Request) -> Response:
        return JSONResponse(calculator.calculate(read_json(await request.body())))

    page = book.page("The workbench", _body(), root="/", head=HEAD)
    fixed = {
        "": Response(page, media_type="text/html"),
        "/workbench.css": Response(stylesheet() + _read("workbench.css"), media_type="text/css"),
        "/workbench.js": Response(_read("workbench.js"), media_type="text/javascript"),
        "/calculator.js": Response(_read("calculator.js"), media_type="text/javascript"),
        # Pages link to the workbench by the name that it has on a static host.
        "/index.html": RedirectResponse("/workbench"),
        "/": RedirectResponse("/workbench"),
    } | {f"/examples/{name}": JSONResponse(_example(name)) for name in examples.NAMES}
    return [
        Route("/workbench/fit", fit, methods=["POST"], max_body_size=MOST_UPLOAD + MOST_TYPED + 1),
        Route("/workbench/table", table, methods=["POST"], max_body_size=calculator.MOST_BYTES),
        *(Route(f"/workbench{path}", reply, methods=["GET"]) for path, reply in fixed.items()),
    ]


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _example(name: str) -> dict[str, str]:
    model, data = examples.example(name)
    return {"model": model.read_text("utf-8"), "pasted": data.read_text("utf-8"), "name": data.name}


def _body() -> Markup:
    questions = {n: _example(n)["model"].partition("\n")[0].strip("# ") for n in examples.NAMES}
    return Markup(_read("page.html")).format(
        examples=join(tag("option", question, value=name) for name, question in questions.items()),
        most_bytes=MOST_UPLOAD,
        most_mb=MOST_UPLOAD // 10**6,
        most_hypotheses=calculator.MOST_HYPOTHESES,
    )
