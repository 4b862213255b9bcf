import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbayes.charts import (
    Area,
    Axis,
    Band,
    Bars,
    Line,
    Points,
    Rule,
    Text,
    chart,
    heat_map,
    stylesheet,
    table,
    tag,
)
from gridbayes.charts.axis import SIDE

UNIT = Axis("", 0, 1)


def numbers(path):
    """A path's coordinates, as shares of the plot."""
    return [int(n) / SIDE for n in re.findall(r"-?\d+", path.get("d"))]


def drawn(mark, x=UNIT, y=UNIT):
    plot = ElementTree.fromstring(chart("Title", "Description", [mark], x, y)).find("svg/svg")
    return numbers(plot[-1])


def test_marks_land_where_their_values_say():
    assert drawn(Line([10, 15, 30], [0, 1, 0.5]), Axis("", 10, 30)) == [0, 1, 0.25, 0, 1, 0.5]
    assert drawn(Area([0, 1], [0.5, 1], base=0.25)) == [0, 0.5, 1, 0, 1, 0.75, 0, 0.75]
    assert drawn(Bars([0.5], [0.75], width=0.5)) == [0.25, 1, 0.25, 0.75, 1]
    assert drawn(Points(0.25, 0.75))[:2] == [0.25, 0.25]
    assert drawn(Band(0.25, 0.5)) == [0.25, 0, 1, 0.5, 0]
    assert drawn(Rule(y=0.25)) == [0, 0.75, 1]


def test_a_negative_bar_hangs_from_zero():
    assert drawn(Bars([0.5], [-1], width=0.5), y=Axis("", -1, 1)) == [0.25, 0.5, 1, 0.75, 0.5]


def test_what_lies_outside_the_axes_is_not_drawn_at_their_edge():
    assert drawn(Points([2, 0.5], [0.5, 2])) == drawn(Rule(3)) == []


def test_text_stays_text():
    evil = '<script>"&'
    marks = [Line([0, 1], [0, 1], label=evil), Text(0, 0, evil)]
    html = chart(evil, evil, marks, Axis(evil, ticks={0: evil}), Axis(evil), note=evil)
    for markup in html, table(evil, [evil], [[evil]]), tag("p", evil, title=evil):
        tree = ElementTree.fromstring(markup)
        assert tree.find(".//script") is None
        assert evil in tree.itertext()


def test_a_chart_is_named_and_described():
    plot = ElementTree.fromstring(chart("Name", "What it shows", [])).find("svg")
    assert plot.get("role") == "img"
    assert (plot.findtext("title"), plot.findtext("desc")) == ("Name", "What it shows")


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.floats(-9, 3), st.integers(3, 8))
def test_ticks_are_few_and_say_their_own_values(low, log_width, about):
    width = max(abs(low), 1e-9) * 10**log_width
    ticks = Axis("", low, low + width, about).scale([]).ticks
    assert 1 <= len(ticks) <= 2 * about
    for at, name in ticks:
        said = float(name.replace(",", "").replace("−", "-"))
        assert said == pytest.approx(at, abs=width / 1000, rel=0)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e15, 1e15) | st.sampled_from([np.nan, np.inf]), max_size=5),
    st.sampled_from([Line, Area, Bars, Points]),
)
def test_any_values_draw_inside_the_plot(ys, mark):
    assert all(0 <= n <= 1.01 for n in drawn(mark(np.arange(len(ys)), ys), Axis(), Axis()))


def test_a_heat_map_paints_each_cell_once_in_order_of_its_weight():
    log_weights = np.random.default_rng(1).normal(size=(8, 5))
    log_weights[2, 3] = -np.inf
    html = heat_map("Map", "Noise", np.arange(8), np.arange(5), log_weights)
    levels, coats = np.zeros((8, 5)), np.zeros((8, 5))
    for level, path in enumerate(ElementTree.fromstring(html).find("svg/svg/g")):
        for left, bottom, right, top, _ in np.reshape(numbers(path), (-1, 5)):
            cells = np.s_[round(8 * left) : round(8 * right), round(5 - 5 * bottom)]
            assert bottom - top == pytest.approx(1 / 5)
            levels[cells] = level
            coats[cells] += 1
    assert (coats == 1).all()
    by_weight = levels.ravel()[log_weights.argsort(axis=None)]
    assert (np.diff(by_weight) >= 0).all()
    assert (by_weight[0], by_weight[-1]) == (0, 9)


def test_a_gentle_slope_still_uses_every_shade():
    tree = ElementTree.fromstring(heat_map("", "", range(50), [0], np.linspace([0], [0.1], 50)))
    assert all(path.get("d") for path in tree.find("svg/svg/g"))
    assert "90%" in tree.itertext()


def test_the_stylesheet_asks_for_nothing_from_elsewhere():
    assert "--posterior" in stylesheet()
    assert not re.search(r"url\(|@import", stylesheet())


def test_importing_charts_loads_nothing_heavy():
    code = "import sys, gridbayes.charts; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"scipy", "jinja2", "gridbayes.course", "gridbayes.web"}
