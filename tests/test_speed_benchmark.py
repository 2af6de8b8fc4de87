import io
import json
import shutil
from pathlib import Path

import pytest

from benchmarks.speed import __main__ as bench
from benchmarks.speed import page, report
from benchmarks.speed.meter import Meter
from benchmarks.speed.race import Contender, Entry, Results, race
from benchmarks.speed.rows import ROWS, each_path, stepping
from env_service.wire.errors import InputError


def results_of(entries, rates):
    reports = ([{"rate": rate, "p50": 1, "p99": 1, "cpu": 1} for rate in turns] for turns in rates)
    return Results(zip(entries, reports, strict=True))


def test_a_meter_counts_only_what_is_done_in_its_turns():
    clock, reports = iter([10, 10.5, 11.5, 50, 54, 99]), io.StringIO()
    meter = Meter(io.StringIO("1\n2\n"), reports, clock.__next__)

    assert [meter.tick(3) for _ in range(4)] == [True, True, True, False]
    _, first, second = map(json.loads, reports.getvalue().splitlines())
    assert (first["rate"], first["p50"], first["calls"]) == (4, 0.75, 2)
    assert (second["rate"], second["calls"]) == (0.75, 1)


@pytest.mark.parametrize(("workers", "turns"), [([None] * 9, 1), ([1] * 9, 6), ([1, 1, 2, 2, 2], 4)])
def test_a_served_vector_warms_up_until_it_is_spread_or_will_not_be(workers, turns):
    class Scripted:
        def turn(self, _seconds):
            count = left.pop(0)
            return {"calls": 100} | ({"workers": count} if count else {})

    left = list(workers)
    Contender.warm_up(Scripted(), 1)
    assert len(workers) - len(left) == turns


def test_a_ratio_is_of_medians_for_each_path_and_against_a_peers_fastest_setting():
    row = stepping("Work", {}, [Entry("a", "", {}, "1"), Entry("a", "", {}, "2"), Entry("b", "", {})])
    results = results_of(row.entries, [[90, 30, 20], [6, 6, 6], [5, 5, 500], [12, 12, 1], [10, 10, 10]])

    assert report.of_row(row, results)["Stepping"] == [["Work", "a", "2.5", "0.5"], ["", "b", "3", "0.6"]]


def test_what_a_front_can_do_follows_from_the_costs_of_a_round_trip():
    costs = {"wire_bytes": 16_000, "front_cpu": 500e-6, "worker_cpu": 8e-3, "cpu": 800e-6}

    assert report.relaying(**costs) == pytest.approx((16_000, 500, 8000, 2000, 16))
    assert report.fleet(16, **costs) == pytest.approx((32, 500, 50, 8))


def both_pages():
    return page.MANUAL.read_text() + page.DETAILS.read_text()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Runs the command on emptied copies of the pages, with every contender at one rate. Gives their text."""
    for name in ("MANUAL", "DETAILS"):
        monkeypatch.setattr(page, name, Path(shutil.copy(getattr(page, name), tmp_path)))
    for heading in report.HEADERS:
        text = page.path_of(heading).read_text()
        start, end = page.find(text, heading).span(1)
        header = "".join(text[start:end].splitlines(keepends=True)[:2])
        page.path_of(heading).write_text(text[:start] + header + text[end:])
    monkeypatch.setattr(bench, "PEERS_PYTHON", tmp_path)

    def run(rate, *arguments):
        monkeypatch.setattr(bench, "race", lambda entries, *_: results_of(entries, [[rate]] * len(entries)))
        bench.main([*arguments, "--write"])
        return both_pages()

    return run


def test_writing_some_rows_keeps_the_others_and_the_prose(write):
    def prose(text):
        return [line for line in text.splitlines() if not line.startswith("|")]

    before = both_pages()
    write(1, "replay", "sleep")
    after = write(2, "replay", "cartpole-1")

    assert [(line[0], line[2].split()[0]) for line in page.read("Rates")[1] if line[0]] == [
        (ROWS["cartpole-1"].title, "2"),
        (ROWS["sleep"].title, "1"),
        (ROWS["replay"].title, "2"),
    ]
    assert [line[1] for line in page.read("Stepping")[1]] == ["OpenEnv", "dm_env_rpc", "AsyncVectorEnv"]
    assert prose(after) == prose(before)
    assert "| Peer | How it is used |" in after


def test_figures_of_two_set_ups_are_not_mixed(write):
    before = write(1, "replay")

    with pytest.raises(InputError, match="Run every row"):
        write(2, "sleep", "--repeats", "1")
    assert both_pages() == before


def test_the_pages_have_the_columns_that_are_measured():
    assert {heading: page.read(heading)[0] for heading in report.HEADERS} == report.HEADERS


def test_our_side_of_a_row_runs_and_is_timed_only_once_it_is_spread():
    ours = ROWS["sleep"].entries[0]

    (measured,) = race([ours], repeats=1, seconds=0.05)[ours]

    assert measured["workers"] > 1


def test_only_the_grpc_path_goes_through_the_front():
    direct, grpc = entries = each_path("a", "stepping.clients", {"env_id": "CartPole-v1", "count": 1, "processes": 1})

    results = race(entries, repeats=1, seconds=0.5)

    assert results.median(grpc, "wire_bytes") > 16
    assert results.median(grpc, "front_cpu") > 3 * results.median(direct, "front_cpu")
