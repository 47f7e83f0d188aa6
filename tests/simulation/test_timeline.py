"""The page of `tenure simulate --replay --report`: as a string, and as Chromium renders it."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from scheduler import replay
from scheduler.simulation.render.timeline import page
from scheduler.simulation.replay.record import Attempt
from tests.builders import node
from tests.simulation.browser import MARKUP
from tests.simulation.commands import invoke


def ran(name, started, ended, cpu=1000, on="n1", **rest):
    return Attempt(name, 0, {"cpu": cpu}, 0, on, started, ended, **rest)


def shown(*attempts, name="base"):
    nodes = {each.node: {"cpu": 4000} for each in attempts}
    seconds = max(each.ended for each in attempts)
    run = replace(replay(node("n1")), name=name, duration=seconds, nodes=nodes, attempts=attempts)
    return page([run], [name])


def crowd():
    return shown(*(ran(f"ml/p{i}", i, i + 31, on=f"n{i % 8}") for i in range(8000)))


def test_the_command_draws_who_was_evicted_for_whom(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    invoke("simulate", "--replay", "examples/replay/work.yaml", "--report", tmp_path / "page.html")
    tooltips = re.findall(
        r'class="pod evicted"[^>]* title="([^"]*)"', (tmp_path / "page.html").read_text()
    )
    assert len(tooltips) == 4
    assert tooltips[0] == "default/sweep-0\n0s to 30m\nevicted for default/evaluate-0, lost 10m"


def test_eight_thousand_pods_take_little_over_a_megabyte():
    html = crowd()
    assert html.count('title="ml/') == 8000
    assert len(html.encode()) < 1_200_000


@pytest.mark.full
def test_bars_show_time_and_share_and_do_not_overlap(tab):
    victim = ran("b", 0, 50, 2000, preemptor="c", lost=10)
    tab.show(shown(ran("a", 0, 100), victim, ran("c", 50, 75, 3000)))
    shares = """[e.offsetLeft, e.offsetWidth].map(x => x / e.parentNode.offsetWidth).concat(
        [e.offsetTop, e.offsetHeight].map(x => x / e.parentNode.offsetHeight))"""
    assert tab.each(".track .pod", shares) == [
        pytest.approx(each, abs=0.03)
        for each in ([0, 1, 0.75, 0.25], [0, 0.5, 0.25, 0.5], [0.5, 0.25, 0, 0.75])
    ]
    lost = "parseFloat(getComputedStyle(e, '::after').width) / e.offsetWidth"
    assert tab.each(".track .evicted", lost) == [pytest.approx(0.2, abs=0.01)]


@pytest.mark.full
def test_names_are_text_and_nothing_is_fetched(tab):
    def named(text):
        tab.show(shown(ran(text, 0, 1, on=text, preemptor=text), name=text))
        return tab.each("*", "[e.tagName, ...e.getAttributeNames()]")

    assert named("plain") == named(MARKUP)
    assert tab.each("h3, .name", "e.innerText") == [MARKUP, MARKUP]
    assert len(tab.seen("Network.requestWillBeSent")) == 1


@pytest.mark.full
@pytest.mark.parametrize("width", [400, 1280])
def test_many_pods_and_long_names_fit_the_page(tab, width):
    for html in (crowd(), shown(ran("p", 0, 1, on="w" * 253), name="w" * 253)):
        tab.show(html, width)
        assert tab.each("html", "e.scrollWidth - e.clientWidth") == [0]
        assert max(tab.each("#timeline", "e.offsetHeight")) < 1200
