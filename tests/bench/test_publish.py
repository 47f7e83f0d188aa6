import json

import pytest

from tests.bench import publish


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "PAGE", tmp_path / "performance.md")
    publish.PAGE.write_text(f"Before\n{publish.BEGIN}old\n{publish.END}\nAfter\n")
    return publish.PAGE


def saved(path, names):
    figures = {"tenure": (800, 400, 1, 50), "kube-scheduler": (200, 200, 4, 100)}
    figures["limit"] = 1000, 500, 0.5, 25
    runs = {who: [dict(zip(publish.FIELDS, x, strict=True))] * 2 for who, x in figures.items()}
    path.write_text(json.dumps({"scale": 1, "workloads": dict.fromkeys(names, runs)}))
    return path


def test_several_files_make_one_table(page, tmp_path):
    first, *others = publish.PUBLISHED
    publish.main([saved(tmp_path / "a.json", [first]), saved(tmp_path / "b.json", others)])
    rows = {line.split("`")[1]: line for line in page.read_text().splitlines() if "`" in line}
    assert list(rows) == list(publish.PUBLISHED)
    assert rows["spread"] == (
        "| `spread` | 800 | 1 | 50 | 0.80 (0.80-0.80) | 2.00 (2.00-2.00) "
        "| 4.00 (4.00-4.00) | 2.00 | 0.25 (0.25-0.25) | 0.50 |"
    )


def test_results_of_some_workloads_do_not_erase_the_others(page, tmp_path):
    before = page.read_text()
    with pytest.raises(SystemExit, match="Give results for trace, spread"):
        publish.main([saved(tmp_path / "a.json", ["basic", "noise"])])
    assert page.read_text() == before
