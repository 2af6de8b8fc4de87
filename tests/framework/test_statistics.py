import os
import re

import numpy as np
import pytest
import torch
from prometheus_client import generate_latest

from agent_client import InputError, train
from agent_client.agents.registry import ALGORITHMS
from agent_client.framework import Metric
from agent_client.telemetry.exporter import Exporter
from agent_client.telemetry.report import write_report
from agent_client.telemetry.run_log import read_history
from tests.support import toy_algorithm as toys
from tests.support.runs import saved


def test_any_number_is_logged_and_reported_even_without_its_algorithm(toy, monkeypatch, tmp_path):
    given = {"mine": torch.ones((), requires_grad=True) * 2, "declared": np.float32(3), "loss": 4}
    monkeypatch.setattr(toys.Adder, "report", lambda _: given)
    monkeypatch.setattr(toys.Toy, "metrics", (Metric("declared", "gauge", "<b>Bold</b>.", chart="Title"),))
    train(settings := toy())
    last = read_history(settings.run_dir).of_kind("statistics")[-1]
    assert [last[key] for key in given] == [2, 3, 4]
    del ALGORITHMS["toy"]
    write_report([settings.run_dir], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<h2>mine</h2>" in page
    assert "<h2>Title</h2><p>&lt;b&gt;Bold" in page


@pytest.mark.parametrize(
    ("statistics", "message"),
    [
        ({"my loss": 1}, "'my loss' cannot be the key of a statistic"),
        ({"train/loss": 1}, "'train/loss' does not fit its metric"),
        ({"seat_loss": 1}, "'seat_loss' does not fit its metric"),
        ({"step": 1}, "has its own step"),
        ({"steps": 1}, "The loop itself keeps the metric steps"),
        ({"loss": "high"}, "'loss' must be one number"),
        ({"loss": torch.ones(2)}, "'loss' must be one number"),
        ({f"n{index}": 1 for index in range(600)}, "limit of 512"),
        (None, "must give a dict of statistics"),
    ],
)
def test_a_bad_statistic_is_named_and_the_run_is_saved(toy, monkeypatch, statistics, message):
    monkeypatch.setattr(toys.Adder, "report", lambda _: statistics)
    with pytest.raises(InputError, match=re.escape(message)):
        train(settings := toy())
    assert saved(settings.run_dir, "progress")["progress"]["steps"] >= 8


def test_a_standard_metric_cannot_change_its_kind(toy, monkeypatch):
    monkeypatch.setattr(toys.Toy, "metrics", (Metric("loss", "counter", "Mine."),))
    with pytest.raises(InputError, match="loss is already a metric of another kind"):
        train(settings := toy())
    assert not settings.run_dir.exists()


def test_labels_that_are_not_utf8_are_escaped():
    odd = os.fsdecode(b"caf\xe9")
    exporter = Exporter(odd, odd, "127.0.0.1", None)
    exporter.publish({f"seat_return/{odd}": 1})
    assert generate_latest(exporter.registry).count(rb"caf\\udce9") == 3
