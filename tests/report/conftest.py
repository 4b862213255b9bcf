import re
from html import unescape

import numpy as np
import pytest

import gridbayes as gb

AB = """# Should we ship?
sales ~ Binomial(visitors, p[variant])
p[variant] ~ Beta(1, 1)   # any rate is possible
lift = p[B] - p[A]
action ship: 100_000 * lift - 1500
action keep: 0
"""
LINE = "y ~ Normal(a + b * x, s)\na ~ Normal(0, 10)\nb ~ Normal(0, 10)\ns ~ HalfNormal(5)\n"


@pytest.fixture(scope="session")
def ab():
    return gb.fit(AB, {"variant": ["A", "B"], "visitors": [1000, 1000], "sales": [100, 120]})


@pytest.fixture(scope="session")
def line():
    """`line(n)` fits n rows around y = 1 + 2x."""

    def fitted(n, extra=""):
        x, noise = np.random.default_rng(1).normal(size=(2, n))
        return gb.fit(LINE + extra, {"x": x, "y": 1 + 2 * x + noise, "who": ["Zelda"] * n})

    return fitted


class Report(str):
    def section(self, key):
        return re.search(rf'<section id="{key}">.*?</section>', self, re.DOTALL)[0]

    def words(self, key):
        return unescape(re.sub(r"<[^>]+>", "", self.section(key)))


@pytest.fixture
def report(tmp_path):
    def written(posterior, **options):
        posterior.report(tmp_path / "report.html", **options)
        return Report((tmp_path / "report.html").read_text("utf-8"))

    return written
