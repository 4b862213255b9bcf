import numpy as np
import pytest

import gridbayes as gb

TRAP = "<script>alert(1)</script><img src=x>`&amp;"
x, noise = np.random.default_rng(0).normal(size=(2, 200))
RATES = "k ~ Binomial(50, p[g])\np[g] ~ Beta(1, 1)\n"
FITS = {
    "decision": lambda: gb.fit(*gb.example("ab_test")),
    "regression": lambda: gb.fit(
        "y ~ Normal(a + b * x, s)\na ~ Flat()\nb ~ Normal(0, 5)\ns ~ HalfNormal(5)",
        {"x": x, "y": np.append(1e6 + x[1:] + noise[1:], 1e6 + 9)},
    ),
    "no data": lambda: gb.fit("x ~ Cauchy(0, 1)\nk ~ Poisson(3)"),
    "groups": lambda: gb.fit(RATES, {"g": [f"shop {i}" for i in range(30)], "k": range(30)}),
    "labels": lambda: gb.fit(
        f"# {TRAP}\n{RATES}action pick[g]: p[g]  # {TRAP}",
        {"g": [TRAP, "w" * 80, "東京"], "k": [12, 10, 11]},
    ),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_report_is_accessible_and_stands_alone(kind, tmp_path, visit, audit):
    FITS[kind]().report(path := tmp_path / "report.html")
    page = visit(path.as_uri())
    assert page.requested == [path.as_uri()]
    assert page.locator("script, img").count() == 0
    if kind == "labels":
        assert page.title() == TRAP and TRAP in page.inner_text(".choice")
    page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
    audit(page)


def test_a_report_prints_dark_on_white_from_the_dark_theme(tmp_path, visit):
    FITS["decision"]().report(path := tmp_path / "report.html")
    page = visit(path.as_uri(), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) != "rgb(255, 255, 255)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


STYLES = """() => [...document.querySelectorAll("html, body, #host, #host *")].map((e) => {
  const style = getComputedStyle(e);
  const names = [...style].filter((k) => !/height|block-size|origin/.test(k));
  return names.map((k) => k + style.getPropertyValue(k));
})"""


def test_a_notebook_display_follows_the_notebooks_theme_and_leaves_it_alone(visit):
    page = visit("about:blank")
    page.set_content(
        """<!doctype html><div id="host"><h1>A</h1><a href="#">b</a><code class="prior">c</code>
        <table class="report"><tr><td class="chart">d</table></div><div id="cell"></div>"""
    )
    before = page.evaluate(STYLES)
    html = FITS["decision"]()._repr_html_()
    page.evaluate("(html) => (document.getElementById('cell').innerHTML = html)", html)
    assert page.evaluate(STYLES) == before
    stroke = "getComputedStyle(document.querySelector('.plot .line.posterior')).stroke"
    light = page.evaluate(stroke)
    page.evaluate("document.body.dataset.jpThemeLight = 'false'")
    assert len({light, page.evaluate(stroke), "none", "rgb(0, 0, 0)"}) == 4
