"""The page of `tenure simulate --report`: as a string, and as Chromium renders it."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scheduler.simulation.capacity.findings import (
    Drain,
    Findings,
    NodeLoad,
    PodFate,
    Usage,
    Utilization,
)
from scheduler.simulation.render.report import page
from tests.simulation.browser import MARKUP

GPU = "nvidia.com/gpu"


def node(name, before=0, after=0, state="kept", resource="cpu", allocatable=4000, rack=None):
    loads = ({resource: each} for each in (allocatable, before, after))
    return NodeLoad(name, state, *loads, rack)


def idle(number):
    return [node(f"idle-{i}") for i in range(number)]


def findings(*nodes, pods=(), utilization=(), **rest):
    return Findings("2026-01-02T03:04:05Z", list(pods), [], list(utilization), list(nodes), **rest)


def everywhere(text, others):
    """Findings with the text in every kind of place."""
    return findings(
        node(text, 1000, 5000, rack=text),
        node(text, 1, 0, "drained", resource=text),
        node(text, rack=text),
        *idle(others),
        pods=[PodFate(text, text, text, ""), PodFate(text, text, None, text)],
        drains=[Drain(text, [], [text], [])],
        warnings=[text],
        errors=[text],
    )


def tooltips(html):
    return re.findall(r'<i class="bar[^>]* title="([^"]*)"', html)


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html.partition("<body>")[2]).split())


def test_page_tells_the_headline_then_trouble_then_load_then_sections():
    found = findings(
        pods=[PodFate("ml", "train", None, "No nodes.")],
        drains=[Drain("n1", [], ["A budget objects."], [])],
        errors=["Bad file."],
        warnings=["Odd file."],
    )
    assert words(page(found)) == (
        "tenure simulate · 2026-01-02T03:04:05Z 0 pods placed, 0 evicted, 1 left Pending. Pending "
        "1 error Bad file. 1 warning Odd file. Load before and after There are no nodes. "
        "Drain n1 All its pods fit elsewhere. A budget objects. Pending pod why ml/train No nodes."
    )


@pytest.mark.parametrize(
    ("load", "figures"),
    [
        (node("n1", 1000, 2500), "25% → 62% (1 → 2500m of 4)"),
        (node("n1", 1000, 1000), "25% (1 of 4)"),
        (node("n1", 4000, 4001), "100% → 101% (4 → 4001m of 4)"),
        (node("n1", 2**30, 0, resource="memory", allocatable=2**32), "25% → 0% (1Gi → 0 of 4Gi)"),
        (node("n1", 2, 0, resource=GPU, allocatable=0), "∞ → 0% (2 → 0 of 0)"),
    ],
)
def test_tooltip_has_the_name_and_the_figures(load, figures):
    assert tooltips(page(findings(load))) == [f"n1\n{figures}"]


def test_extended_resource_is_drawn_if_requested_or_in_the_utilization():
    found = findings(
        node("n1", 0, 1, resource=GPU),
        node("n2", resource="unused"),
        utilization=[Utilization("awaited", Usage(0, 0), Usage(0, 0))],
    )
    assert "node cpu memory awaited nvidia.com/ gpu pods n1" in words(page(found))


def test_node_without_a_resource_is_not_drawn_as_empty_of_it():
    nodes = node("n1", 4, 0, "drained", resource=GPU, allocatable=8), node("n2")
    assert "n1 drained none none 50% → 0% none n2 0% none none none" in words(
        page(findings(*nodes))
    )
    assert f"{GPU} none on 101 nodes 1 drained pods" in words(page(findings(*nodes, *idle(100))))


def test_many_nodes_are_grouped_by_what_happened_with_the_fullest_first():
    html = page(
        findings(
            *idle(100),
            node("down", 2000, 1000),
            node("up", 0, 1000),
            node("full", 0, 4000),
            node("over", 5000, 5000),
            *(node(state, state=state) for state in ("added", "removed", "drained")),
        )
    )
    assert (
        "cpu 1 drained 1 removed 1 added 1 overcommitted 2 fuller 1 emptier 100 unchanged"
    ) in words(html)
    names = [each.split()[0] for each in tooltips(html)]
    assert names[:8] == ["drained", "removed", "added", "over", "full", "up", "down", "idle-0"]


RACKED = [
    node("a", rack="b1/r10"),
    node("b", rack="b1/r9"),
    node("c", 0, 4000, rack="b1/r10"),
    node("d", state="drained", rack="b1/r9"),
]


def test_rows_are_grouped_by_rack_with_the_nodes_in_none_last():
    html = page(findings(node("loose"), *RACKED))
    assert [words("<body>" + x) for x in re.findall('role="rowheader">(.*)', html)] == [
        *("b1/r9 2 nodes", "b", "d"),
        *("b1/r10 2 nodes", "a", "c"),
        *("in no rack 1 node", "loose"),
    ]
    assert "rack" not in words(page(findings(node("loose"))))


def test_many_nodes_are_grouped_by_rack_after_those_that_stand_out():
    html = page(findings(*idle(100), *RACKED))
    names = [each.split()[0] for each in tooltips(html)]

    assert "cpu 1 drained b1/r9 b1/r10 in no rack memory" in words(html)
    assert (names[:5], len(names)) == (["d", "b", "c", "a", "idle-0"], 104)


def test_five_thousand_nodes_take_less_than_three_megabytes():
    has, before, after = ({"cpu": 1000 * n, "memory": n << 30, "pods": n} for n in (96, 7, 41))
    nodes = [NodeLoad(f"ip-10-0-{i}.ec2.internal", "kept", has, before, after) for i in range(5000)]
    html = page(findings(*nodes))
    assert len(tooltips(html)) == 15_000
    assert len(html.encode()) < 3_000_000


def test_order_in_which_resources_are_listed_does_not_change_the_page():
    def loaded(names):
        load = dict.fromkeys(names, 1)
        return page(findings(NodeLoad("n1", "kept", load, load, load)))

    assert loaded("abcdefgh") == loaded("hgfedcba")
    assert "memory a b c d e f g h pods" in words(loaded("hgfedcba"))


@pytest.mark.parametrize("others", [0, 100])
def test_markup_is_escaped_and_control_characters_are_spelled_out(others):
    html = page(everywhere("<script>é\0\x1b\u202e\ud800", others))
    assert "<script" not in html
    assert html.replace("\n", "").isprintable()
    assert tooltips(html)[0].startswith("&lt;script&gt;é\\x00\\x1b\\u202e\\ud800\n")


def test_template_is_in_the_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "scheduler/simulation/render/report.html.jinja" in wheel.namelist()


@pytest.mark.full
@pytest.mark.parametrize(
    ("others", "start", "length"), [(0, "left", "width"), (100, "bottom", "height")]
)
def test_bars_have_the_proportions_of_the_load(tab, others, start, length):
    loads = {"up": (1000, 3000), "down": (2000, 500), "over": (2000, 4400), "far": (0, 40_000)}
    tab.show(findings(*(node(name, *load) for name, load in loads.items()), *idle(others)))

    def percent(name, part, side):
        size = f"parseFloat(getComputedStyle(e, '::{part}').{side})"
        box = f"e.getBoundingClientRect().{length}"
        return round(100 * tab.each(f".bar[title^={name}]", f"{size} / {box}")[0], 1)

    # How much stays, where the change starts, and how long it is.
    parts = ("before", length), ("after", start), ("after", length)
    assert {name: [percent(name, *part) for part in parts] for name in loads} == {
        "up": pytest.approx([25, 25, 50], abs=0.2),
        "down": pytest.approx([12.5, 12.5, 37.5], abs=0.2),
        "over": pytest.approx([50, 50, 60], abs=0.2),
        "far": pytest.approx([0, 0, 120], abs=0.2),
    }


@pytest.mark.full
@pytest.mark.parametrize("others", [0, 100, 1000])
def test_freed_and_overcommitted_load_differ_by_more_than_colour(tab, others):
    tab.show(
        findings(
            node("n-over", 0, 4001), node("n-full", 0, 4000), node("n-down", 4000, 0), *idle(others)
        )
    )
    hatched = "getComputedStyle(e, '::after').backgroundImage != 'none'"
    crossed = "e.firstChild?.offsetHeight > 0"
    assert tab.each(".bar[title^=n-]", f"[{hatched}, {crossed}]") == [
        [False, True],
        [False, False],
        [True, False],
    ]


@pytest.mark.full
@pytest.mark.parametrize("others", [0, 100])
def test_names_are_text_and_make_no_element(tab, others):
    elements = "[e.tagName, ...e.getAttributeNames()]"
    tab.show(everywhere("plain/name", others))
    plain = tab.each("*", elements)
    tab.show(everywhere(MARKUP, others))
    assert tab.each("*", elements) == plain
    assert tab.each("aside p", "e.innerText") == [MARKUP, MARKUP]
    assert tab.each("td", "e.innerText") == [f"{MARKUP}/{MARKUP}", MARKUP] * 2
    assert tab.each(".bar[title]", "e.title")[0] == f"{MARKUP}\n25% → 125% (1 → 5 of 4)"


@pytest.mark.full
def test_page_fetches_nothing_and_forbids_scripts(tab):
    tab.show(everywhere(MARKUP, 0))
    requests = tab.seen("Network.requestWillBeSent")
    assert [each["request"]["url"] for each in requests] == [tab.file.as_uri()]
    assert tab.seen("Log.entryAdded") == []
    script = "Object.assign(document.createElement('script'), {text: 'window.ran = true'})"
    assert tab.evaluate(f"document.body.append({script}); 'ran' in window") is False


@pytest.mark.full
@pytest.mark.parametrize("width", [400, 1280])
@pytest.mark.parametrize("others", [1, 38, 4998])
def test_longest_names_do_not_widen_the_page(tab, others, width):
    tab.show(everywhere("w" * 253, others), width)
    assert tab.each("html", "e.scrollWidth - e.clientWidth") == [0]
    assert max(tab.each(".bar", "e.getBoundingClientRect().right")) < width


@pytest.mark.full
def test_long_table_shows_its_start_and_the_rest_on_a_click(tab):
    tab.show(findings(pods=[PodFate("ml", f"p{i}", "n1", "") for i in range(2000)]))
    assert sum(tab.each("td:first-child", "e.checkVisibility()")) == 10
    assert tab.each("summary", "(e.click(), e.innerText)") == ["1,990 more rows"]
    assert sum(tab.each("td:first-child", "e.checkVisibility()")) == 2000


@pytest.mark.full
@pytest.mark.parametrize(
    ("scheme", "colours"),
    [
        ("light", ["rgb(27, 34, 44)", "rgb(255, 255, 255)"]),
        ("dark", ["rgb(229, 233, 239)", "rgb(18, 22, 28)"]),
    ],
)
def test_page_follows_the_colour_scheme(tab, scheme, colours):
    tab.show(findings(), scheme=scheme)
    style = "getComputedStyle(e)"
    assert tab.each("body", f"[{style}.color, {style}.backgroundColor]") == [colours]
