"""docs/metrics.md lists every metric and alert, and nothing that does not exist."""

import re

import yaml

from agent_client.telemetry.metrics import LABELS
from env_service.server.metrics import REFUSALS, WORKER_LOSSES, ServerMetrics
from env_service.server.traffic import EnvTraffic
from monitoring.panels import BY_KEY
from tests.support.processes import ROOT, output_of

PAGE = (ROOT / "docs/metrics.md").read_text()
ALERTS = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]


def kind_of(name):
    """By the rule that the page gives."""
    if name.endswith("_total"):
        return "counter"
    return "histogram" if name.endswith("_duration_seconds") else "gauge"


def documented():
    """Each metric's type and labels. The labels that every metric of a client has are left out."""
    first_cells = " ".join(re.findall(r"^\| (`stepwire_[^|]+) \| \S.+ \|$", PAGE, re.MULTILINE))
    listed = re.findall(r"`(stepwire_\w+)(?:{([^}]+)})?`", first_cells)
    return {name: (kind_of(name), set(re.findall(r"\w+", labels))) for name, labels in listed}


def test_the_page_lists_exactly_the_metrics_that_exist():
    server = ServerMetrics()
    EnvTraffic(server.traffic, "Some-v0")
    existing = {metric.name: (metric.kind, {"seat"} if metric.by_seat else set()) for metric in BY_KEY.values()}
    for family in server.registry.collect():
        if family.name.startswith("stepwire_"):
            name = family.name + ("_total" if family.type == "counter" else "")
            existing[name] = family.type, family.samples[0].labels.keys() - {"le"}
    assert documented() == existing
    assert [word for word in (*LABELS, *REFUSALS, *WORKER_LOSSES) if f"`{word}`" not in PAGE] == []


def test_alerts_are_documented_and_tested_and_use_metrics_that_exist():
    names = {rule["alert"] for rule in ALERTS}
    assert set(re.findall(r"^\| `(Stepwire\w+)`", PAGE, re.MULTILINE)) == names
    tests = yaml.safe_load((ROOT / "tests/deploy/alerts.yml").read_text())["tests"]
    assert {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case} == names
    assert {name for rule in ALERTS for name in re.findall(r"stepwire_\w+", rule["expr"])} <= documented().keys()


def test_alerts_fire_when_they_should_and_not_otherwise():
    assert "SUCCESS" in output_of("promtool", "test", "rules", ROOT / "tests/deploy/alerts.yml")
