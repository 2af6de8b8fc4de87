import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from agent_client.errors import InputError
from agent_client.telemetry.charts import band
from agent_client.telemetry.groups import group_runs
from agent_client.telemetry.report import write_report
from agent_client.telemetry.run_log import read_history


def run_folder(path, scores, more=(), **settings):
    path.mkdir()
    about = {"version": 1, "algorithm": "dqn", "settings": {"env": "E", "lr": 0.1, "demos": [], **settings}}
    (path / "settings.json").write_text(json.dumps(about))
    lines = [{"kind": "evaluation", "step": 100 * k, "mean_return": score} for k, score in enumerate(scores)]
    (path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in [*lines, *more]))
    return path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data + "|"


def test_a_band_is_the_median_and_range_of_the_runs_that_reach_each_step():
    steps, values = band([[(0, 0), (10, 10)], [(0, 4), (5, 1), (20, 7)], [(0, 2), (10, 2)], []])
    assert steps.tolist() == [0, 5, 10, 20]
    assert np.array_equal(values, [[0, 1, 2, 7], [2, 2, 3, 7], [4, 5, 10, 7]])


def test_runs_are_grouped_by_what_they_are_and_labelled_by_what_differs(tmp_path):
    kinds = [{"seed": 0}, {"seed": 1, "steps": 9}, {"demos": ["a/b.npz"]}, {"env": "F", "lr": 5}]
    kinds.append({"env": "F", "lr": 5.0})
    groups = group_runs(read_history(run_folder(tmp_path / str(k), [0], **kind)) for k, kind in enumerate(kinds))
    assert {env: [(group.label, len(group.runs)) for group in found] for env, found in groups.items()} == {
        "E": [("dqn, no demos", 2), ("dqn, demos from b.npz", 1)],
        "F": [("dqn", 2)],
    }


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path):
    hostile = "<script>alert(1)</script>$\\bad{$"
    switching = [{"kind": "episode", "step": 200, "return": 0, "length": 9, "switches": [[0, 1], [3, 2], [5, 1]]}]
    runs = [run_folder(tmp_path / f"<b>{k}", [0, 9, k], switching, seed=k, env=hostile) for k in (1, 2, 6)]
    write_report(runs, tmp_path / "new" / "r.html", {hostile: 3.0})
    page = Page(tmp_path / "new" / "r.html")
    assert not page.tags & {"script", "link", "b"}
    assert all(re.match("#|data:", link) for link in page.links)
    assert page.text.count(f"|{hostile}|") == 2  # The heading, and the level line in the chart.
    assert "|2.00 (1.00 to 6.00)|9.00|" in page.text
    assert "drew on 2.0 demonstrations and switched 2.0 times" in page.text
    assert 'id="band-0"' in (tmp_path / "new" / "r.html").read_text()


def test_each_rise_in_a_runs_recoveries_is_marked_on_its_own_curve(tmp_path):
    counts = [{"kind": "statistics", "step": 50 * k, "recoveries": count} for k, count in enumerate([0, 1, 1, 3])]
    calm, killed = run_folder(tmp_path / "a", [0, 1, 2]), run_folder(tmp_path / "b", [0, 1, 2], counts, lr=1)
    write_report([calm, killed], tmp_path / "both.html")
    write_report([calm], tmp_path / "calm.html")
    assert re.findall(r'id="recovery-(\d)"', (tmp_path / "both.html").read_text()) == ["1", "1"]
    assert "|server lost|" in Page(tmp_path / "both.html").text
    assert "lost" not in Page(tmp_path / "calm.html").text


def test_a_line_still_being_written_is_skipped_and_a_damaged_one_is_named(tmp_path):
    run = run_folder(tmp_path / "r", [1, 2])
    with (run / "log.jsonl").open("a") as log:
        log.write('{"kind": "eval')
    assert read_history(run).curve("evaluation", "mean_return") == [(0, 1), (100, 2)]
    with (run / "log.jsonl").open("a") as log:
        log.write("\n")
    with pytest.raises(InputError, match=r"log\.jsonl, line 3, is damaged"):
        read_history(run)


def test_demonstrations_of_one_name_get_different_labels(tmp_path):
    runs = [read_history(run_folder(tmp_path / kind, [0], demos=[f"{kind}/demos"])) for kind in ("good", "bad")]
    labels = [group.label for group in group_runs(runs)["E"]]
    assert labels == ["dqn, demos from good/demos", "dqn, demos from bad/demos"]
