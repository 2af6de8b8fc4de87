"""A real Prometheus scrapes a real server and real clients, and every query of the dashboards must return data."""

import json
import math
import re
import shlex
import sys
import time
from contextlib import ExitStack

import pytest

from agent_client.agents.registry import ALGORITHMS
from agent_client.cli import dispatch
from agent_client.telemetry.exporter import Exporter
from env_service.common.files import atomic_write
from tests.deploy.test_metrics_page import documented
from tests.support.metric_runs import RECORDINGS, TINY
from tests.support.processes import ROOT, Program, Prometheus, fetch, output_of

BOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "monitoring/dashboards").glob("*.json"))]
QUERIES = [
    (f"{board['title']}: {panel['title']}", target["expr"], target["legendFormat"])
    for board in BOARDS
    for panel in board["panels"]
    for target in panel.get("targets", [])
]
SLOW = "dqn --env test/Unhurried-v0 --num-envs 1 --learning-starts 8 --batch-size 8 --eval-episodes 1"


def start_commands(stack, folder):
    """Two trainers as users start them, one of them a learner with an actor. Returns their metrics' addresses."""

    def start(name, line):
        command = [sys.executable, "-m", "agent_client", *line.split(), "--metrics-port=0"]
        return stack.enter_context(Program(folder / f"{name}.log", *command))

    trainer = start("trainer", f"train {SLOW} --run-dir alone")
    learner = start("learner", f"learner {SLOW} --run-dir fed --listen.port 0 --weights-every 8")
    address = learner.says(r"actors\D+(127\.0\.0\.1:\d+)")
    actor = start("actor", f"actor --learner {address}")
    return [program.says(r"Metrics at http://(\S+)/metrics") for program in (trainer, learner, actor)]


def train_tiny(stack, monkeypatch):
    """The other learners share this process's torch. Their endpoints stay open after they end."""
    exporters, close = [], Exporter.close
    monkeypatch.setattr(Exporter, "close", lambda exporter: exporters.append(exporter))
    stack.callback(lambda: [close(exporter) for exporter in exporters])
    for name, line in RECORDINGS.items():
        dispatch(["record", *line.split(), "--episodes=1", f"--out={name}"])
    for name, line in TINY.items():
        dispatch(["train", *shlex.split(line), "--eval-episodes=1", "--metrics-port=0", f"--run-dir={name}"])
    return [exporter.address for exporter in exporters]


def start_stable_baselines3(stack, folder):
    command = [sys.executable, ROOT / "examples/sb3_ppo.py", "--metrics-port=0", "--steps=10000000"]
    return stack.enter_context(Program(folder / "sb3.log", *command)).says(r"Metrics at http://(\S+)/metrics")


def plotted(prometheus, query, env=".*", run=".*"):
    """The labels of each line that Grafana would draw. NaN draws nothing."""
    query = query.replace("$__rate_interval", "1m").replace("$env", env).replace("$run", run)
    now = time.time()
    series = prometheus.ask("query_range", query=query, start=now - 30, end=now, step=1)["result"]
    return [one["metric"] for one in series if any(math.isfinite(float(value)) for _, value in one["values"])]


def check_panels(prometheus):
    lines = {query: plotted(prometheus, query) for _, query, _ in QUERIES}
    assert [title for title, query, _ in QUERIES if not lines[query]] == []
    for title, query, legend in QUERIES:
        for labels in lines[query]:  # Or two lines could have one name.
            assert set(re.findall(r"{{(\w+)}}", legend)) == labels.keys() - {"job", "__name__"}, title


def check_stable_baselines3(prometheus):
    drawn = {
        title.partition(": ")[2]
        for title, query, _ in QUERIES
        if "$run" in query and plotted(prometheus, query, run="sb3_ppo")
    }
    assert drawn == {
        *("Training return", "Episode length", "Episodes a second", "Progress", "Steps a second", "Updates a second"),
        *("Time spent waiting for environments", "Mean round trip", "Recoveries and lost episodes a second"),
        *("Loss", "Actor loss"),
    }


def check_variables(prometheus):
    for variable in (item for board in BOARDS for item in board["templating"]["list"] if item["type"] == "query"):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        offered = prometheus.ask(f"label/{label}/values", **{"match[]": series.replace("$env", ".*")})
        assert set(offered) >= ({"alone", "fed", *TINY} if label == "run" else {"test/Unhurried-v0", "Pendulum-v1"})
    for title, query, _ in QUERIES:
        if "stepwire_client" in query:
            assert plotted(prometheus, query, run="none") == plotted(prometheus, query, env="none") == [], title


@pytest.mark.timeout(600)
def test_every_panel_shows_data(tmp_path, monkeypatch, start_server):
    targets = tmp_path / "targets.json"
    server = start_server()
    jobs = [
        {"job_name": "stepwire-server", "static_configs": [{"targets": [server.metrics_address]}]},
        {"job_name": "stepwire-client", "file_sd_configs": [{"files": [str(targets)]}]},
    ]
    with ExitStack() as stack:
        prometheus = stack.enter_context(Prometheus(tmp_path, {"scrape_configs": jobs}))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("STEPWIRE_SERVER", server.address)
        clients = [*train_tiny(stack, monkeypatch), *start_commands(stack, tmp_path)]
        clients.append(start_stable_baselines3(stack, tmp_path))
        with atomic_write(targets) as file:
            file.write(json.dumps([{"targets": clients}]).encode())

        def scraped_everything():
            names = {name for name in prometheus.ask("label/__name__/values") if name.startswith("stepwire_")}
            assert {re.sub(r"(?<=_duration_seconds)_(bucket|count|sum)$", "", name) for name in names} == set(
                documented()
            )

        prometheus.eventually(scraped_everything, 60)
        prometheus.eventually(lambda: check_panels(prometheus), 60)
        prometheus.eventually(lambda: check_stable_baselines3(prometheus), 60)
        prometheus.eventually(lambda: check_variables(prometheus), 60)
        for address in [server.metrics_address, *clients]:
            output_of("promtool", "check", "metrics", given=fetch(f"http://{address}/metrics"))
        (group,) = prometheus.ask("rules")["groups"]
        assert {(rule["health"], rule["state"] == "firing") for rule in group["rules"]} == {("ok", False)}


def test_every_algorithm_takes_part():
    assert {line.split()[0] for line in TINY.values()} == ALGORITHMS.keys()


def test_every_metric_has_a_panel():
    shown = {name.removesuffix("_bucket") for _, query, _ in QUERIES for name in re.findall(r"stepwire_\w+", query)}
    # The panels of these take the rate of a counter, or the ratio that the client has worked out from it.
    restated = {f"stepwire_client_{key}" for key in ("steps_per_second", "updates_per_second", "wait_seconds_total")}
    assert documented().keys() - shown == restated
