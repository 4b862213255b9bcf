"""A link that a teacher has handed out must open the same state in every later release."""

import json
from pathlib import Path

import pytest

from gridbayes.course.book import Book
from gridbayes.course.exchange import MOST_ACTIONS, respond
from gridbayes.course.lessons.decide.bet import Bet
from gridbayes.course.lessons.decide.sampler import Sampler
from gridbayes.course.lessons.globe.simulator import Globe
from gridbayes.course.lessons.heights.simulator import Heights
from gridbayes.errors import Error


@pytest.mark.parametrize(
    ("query", "state"),
    [
        ("", Globe("", "uniform", 2, 2, 5)),
        ("tosses=WLW&prior=beta&a=3.5&b=30&speed=200", Globe("WLW", "beta", 3.5, 30, 200)),
        ("tosses=0x10000000000f", Globe("L" * 40 + "WWWW")),
        ("", Bet(0.5, "absolute", "100", False)),
        ("decision=0.58&loss=lopsided&tosses=9&truth=yes", Bet(0.58, "lopsided", "9", True)),
        ("", Sampler(0, 20)),
        ("draws=2000&speed=1", Sampler(2000, 1)),
        ("", Heights(0, 5)),
        ("seen=300&speed=50", Heights(300, 50)),
    ],
)
def test_published_links(query, state):
    assert type(state).decode(query) == state
    assert state.encode() == query


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("tosses=WXL", "each W or L"),
        ("tosses=" + "W" * 10_001, "at most 10,000"),
        ("prior=flat", "one of uniform, step-up"),
        ("a=0.5", "from 1 to 30"),
        ("speed=2.5", "whole number"),
        ("colour=red", "no setting “colour”"),
        ("a=2&a=3", "twice"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_link_names_its_fault(query, cause):
    with pytest.raises(Error, match=cause):
        Globe.decode(query)


def test_published_fields_keep_their_names_defaults_and_ranges():
    """The file gives each field's default, then values that links may hold. Only add to it."""
    published = json.loads(Path(__file__).with_name("published_fields.json").read_text())
    pages = Book().articles
    kinds = {f"{a.lesson.page}?{k.slug()}": k for a in pages for k in a.simulators.values()}
    for field, (default, *others) in published.items():
        simulator, _, name = field.rpartition(".")
        assert kinds[simulator].decode(f"{name}={default}") == kinds[simulator](), field
        for value in others:
            assert kinds[simulator].decode(f"{name}={value}").encode() == f"{name}={value}", field


def test_a_refused_action_loses_no_other():
    actions = [["water", None], ["a", "99"], ["view", None], ["land", None]]
    reply = json.loads(respond(Globe, json.dumps({"state": "tosses=W", "actions": actions})))
    assert reply["state"] == "tosses=WWL"
    assert "no action “view”" in reply["problem"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (json.dumps({"state": "", "actions": [["water", None]] * (MOST_ACTIONS + 1)}), "at most"),
        ("[" * 50_000, "Send JSON"),
        (" " * 100_000, "bytes"),
    ],
    ids=["actions", "nesting", "size"],
)
def test_limits(request_, cause):
    with pytest.raises(Error, match=cause):
        respond(Globe, request_)
