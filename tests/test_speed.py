import io
import json

import pytest

from benchmarks.speed import report
from benchmarks.speed.meter import Meter
from benchmarks.speed.race import Entry, Results, Row, race, versus
from benchmarks.speed.rows import ROWS


def test_a_meter_counts_only_what_is_done_in_its_turns():
    clock, reports = iter([10, 10.5, 11.5, 50, 54, 99]), io.StringIO()
    meter = Meter(io.StringIO("1\n2\n"), reports, clock.__next__)
    sent = iter([0, 600, 1000, 1100, 1100])
    meter.counters = lambda: {"sent": next(sent)}

    assert [meter.tick(3) for _ in range(4)] == [True, True, True, False]
    _, first, second = map(json.loads, reports.getvalue().splitlines())
    assert (first["rate"], first["p50"], first["sent"]) == (4, 0.75, 100)
    assert (second["rate"], second["sent"]) == (0.75, pytest.approx(100 / 3))


def test_a_ratio_is_of_medians_and_against_the_fastest_setting_of_the_fastest_rival():
    rates = {("stepwire", ""): [90, 30, 20], ("a", "1"): [5, 5, 500], ("a", "2"): [12, 12, 1], ("b", ""): [10, 10, 10]}
    results = Results({Entry(name, "", {}, how): [{"rate": r} for r in rs] for (name, how), rs in rates.items()})
    row = Row("Work", "steps", list(results), [versus(3, "a", "b"), versus(3, "b")])

    assert report.targets([(row, results)]).splitlines()[2:] == [
        "| Work | stepwire ÷ the faster of a and b | 2.5 | ≥ 3 | **no** |",
        "|  | stepwire ÷ b | 3 | ≥ 3 | yes |",
    ]
    assert report.fleet(500e-6, 20e-6, 1000) == pytest.approx((500, 23, 20, 8))


def test_our_side_of_a_row_runs():
    ours = ROWS["cartpole-64"].entries[0]

    (measured,) = race([ours], repeats=1, seconds=0.05)[ours]

    assert measured["rate"] > 0
    assert measured["wire_bytes"] > 1  # It went through the server.
