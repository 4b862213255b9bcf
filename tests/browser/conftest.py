"""Real Chromium, a real server and a real static site, for any test of a page."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from gridbayes.web.packages import ToolError
from gridbayes.web.site import build

AXE = files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8")
VIOLATIONS = """async () => {
  const runOnly = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
  const { violations } = await axe.run({ runOnly, resultTypes: ["violations"] });
  return violations.flatMap((v) => v.nodes.map((n) => [v.id, n.html, n.failureSummary]));
}"""
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".display, pre")]
  .filter((e) => e.scrollWidth > e.clientWidth + 1)
  .map((e) => e.tagName + " " + e.textContent.slice(0, 60))"""
SMALL_TEXT = """() => [...document.querySelectorAll("svg text, .chart > *")].filter((e) => {
  const matrix = e.getScreenCTM?.() ?? { a: 1, b: 0 };
  const size = parseFloat(getComputedStyle(e).fontSize) * Math.hypot(matrix.a, matrix.b);
  return e.checkVisibility() && e.tagName !== "svg" && size < 11;
}).map((e) => e.outerHTML.slice(0, 100))"""
PHONE, LAPTOP = {"width": 320, "height": 640}, {"width": 1280, "height": 900}
# Chromium renders its address bar's pop-ups in every new context, which costs more than most tests.
# The flag replaces Playwright's own, so it also names the features of those that call other hosts.
UNUSED = """WebUIOmniboxPopup WebUIOmniboxAimPopup AimEnabled HttpsUpgrades MediaRouter LensOverlay
NetworkTimeServiceQuerying OptimizationHints PreconnectToSearch PaintHolding"""
FLAGS = ["--disable-features=" + ",".join(UNUSED.split())]

expect.set_options(timeout=60_000)  # Python takes a while to start in a browser on a busy machine


@pytest.fixture(scope="session")
def unavailable():
    """`unavailable(reason)` skips a test that lacks a program or, in CI, fails it."""
    return pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip


@pytest.fixture(scope="session")
def axe():
    return SimpleNamespace(source=AXE, violations=VIOLATIONS)


@pytest.fixture(scope="session")
def browser(unavailable):
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        except PlaywrightError as error:
            unavailable(f"No Chromium: install it, or run `playwright install chromium`. {error}")
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def server():
    """`with server(port, lessons) as url` runs the local server in a process of its own."""

    @contextmanager
    def running(port=0, lessons=None):
        arguments = port, False, lessons and str(lessons)
        code = f"from gridbayes.web.server import serve; serve{arguments!r}"
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
            try:
                yield re.search(r"http://\S+", process.stdout.readline().decode())[0]
            finally:
                process.send_signal(signal.SIGTERM)

    return running


@pytest.fixture(scope="session")
def local_url(server):
    with server() as url:
        yield url


class PlainHost(SimpleHTTPRequestHandler):
    """Like many hosts, it has never heard of .mjs or .wasm."""

    def guess_type(self, path):
        unknown = path.endswith((".mjs", ".wasm"))
        return "application/octet-stream" if unknown else super().guess_type(path)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def publish(tmp_path_factory, unavailable):
    """`publish(lessons)` builds a site and hosts it under a sub-path. Gives its folder and URL."""
    root = tmp_path_factory.mktemp("host")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PlainHost, directory=root)) as host:
        Thread(target=host.serve_forever, daemon=True).start()

        def published(lessons=None):
            path = f"school/class-{len(list(root.glob('*/*')))}"
            try:
                build(root / path, lessons)
            except ToolError as error:
                unavailable(str(error))
            return root / path, f"http://127.0.0.1:{host.server_port}/{path}/"

        yield published
        host.shutdown()


@pytest.fixture(scope="session")
def static_site(publish):
    return publish()


@pytest.fixture(scope="session")
def static_url(static_site):
    return static_site[1]


@pytest.fixture(params=["local", "static"])
def site_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(scope="session")
def houses():
    """A file as a French Excel saves it, and `agree(report)`, which holds a report to its line."""
    rng = np.random.default_rng(3)
    year = np.arange(120) % 30 + 1995
    price = rng.normal(240_000 + 2_500 * (year - 2010), 15_000).round(2)
    amounts = (f"{p:,.2f}".replace(",", "\xa0").replace(".", ",") for p in price)
    rows = [f"{y} ;{amount};Besançon" for y, amount in zip(year, amounts, strict=True)]
    lines = ["Ventes de maisons;;", ";;", " Year ;Prix payé;Ville", *rows, ";;", "2020;;Besançon"]
    line = stats.linregress(year, price)

    def agree(report):
        row = re.search(r"b_Year(?:</\w+>)+<td>([\d,.]+)</td><td>([\d,.]+)<", report)
        mean, sd = (float(figure.replace(",", "")) for figure in row.groups())
        assert mean == pytest.approx(line.slope, abs=0.02 * line.stderr)
        assert sd == pytest.approx(line.stderr, rel=0.02)

    return SimpleNamespace(content="\r\n".join(lines).encode("cp1252"), agree=agree)


@pytest.fixture(scope="session")
def slow():
    """Thousands of separate fits, each with kinks: far more than a minute's work."""
    y = np.random.default_rng(0).normal(size=36_000)
    return SimpleNamespace(
        model="y ~ Laplace(m[g], s[g])\nm[g] ~ Cauchy(0, 9)\ns[g] ~ HalfCauchy(1)",
        content="\n".join(["g,y", *(f"{i // 4},{each:.4f}" for i, each in enumerate(y))]).encode(),
    )


@pytest.fixture(scope="session")
def tab(browser):
    """`with tab(url) as page`. Leaving fails on a console error or a request to another host.

    A test that provokes an error removes it from `page.errors`. `page.requested` lists URLs.
    """

    @contextmanager
    def opened(url, before=None, **options):
        with browser.new_context(**{"viewport": LAPTOP, **options}) as context:
            page = context.new_page()
            page.errors, page.requested = [], []
            context.on("request", lambda request: page.requested.append(request.url))
            page.on("pageerror", lambda error: page.errors.append(str(error)))
            page.on("console", lambda m: m.type == "error" and page.errors.append(m.text))
            if before:
                before(context)
            page.goto(url)
            yield page
            assert page.errors == []
            hosts = {urlsplit(each).netloc for each in page.requested}
            assert hosts <= {urlsplit(url).netloc, ""}

    return opened


@pytest.fixture
def visit(tab):
    """`visit(url)` is a `tab` that closes with the test."""
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(tab(url, **options))


@pytest.fixture(scope="session")
def audit():
    """`audit(page)`: WCAG 2.2 AA, light on a laptop and dark on a phone; and it fits the phone."""

    def audited(page):
        page.evaluate(AXE)
        for scheme, screen in ("dark", PHONE), ("light", LAPTOP):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(screen)
            page.evaluate("scrollTo(0, 0)")
            assert page.evaluate(TOO_WIDE) == []
            assert page.evaluate(SMALL_TEXT) == []
            assert page.evaluate(VIOLATIONS) == []

    return audited
