"""A package that is installed apart adds an algorithm and an encoder, and gets all that ours get."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys

import pytest

import agent_client
from agent_client.agents.registry import find
from agent_client.telemetry.run_log import read_history
from tests.conftest import ROOT
from tests.support.actors import scrape
from tests.support.runs import assert_resumes_exactly, cli

SMALL = {"env": "test/Corridor-v0", "encoder": "fourier", "learning_starts": 50, "epsilon_steps": 500, "lr": 0.01}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own_algorithm")
    source = shutil.copytree(ROOT / "examples/own_algorithm", folder / "source")  # A build writes into it.
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    shutil.rmtree(source)
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch, own_algorithms):
    monkeypatch.syspath_prepend(site)
    yield
    for module in [name for name in sys.modules if name.partition(".")[0] == "munchausen"]:
        del sys.modules[module]


def test_it_has_a_command_whose_help_needs_no_torch(site):
    environment = {**os.environ, "PYTHONPATH": f"{site}{os.pathsep}{os.environ['PYTHONPATH']}"}
    for words, shown in ("learner", "Munchausen DQN for Discrete actions"), ("train munchausen", "--temperature"):
        command = [sys.executable, "-X", "importtime", "-m", "agent_client", *words.split(), "--help"]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
        assert shown in done.stdout
        assert "torch" not in done.stderr.split()
    assert "--demos" not in done.stdout


def test_it_trains_with_actors_and_is_resumed_scored_and_reported(installed, server, tmp_path, capsys):
    run, flags = tmp_path / "run", [word for name, value in SMALL.items() for word in (f"--{name}", value)]
    common = "--server", server, "--run-dir", run, "--eval-episodes", 1, "--synchronous"
    assert cli("train", "munchausen", *flags, *common, "--steps", 400, "--actors", 1) == 0
    assert re.search(r"(?s)the encoder fourier.*has joined.*softmax_entropy \d", capsys.readouterr().err)
    assert cli("resume", run, "--steps", 1500, "--actors", 0) == 0
    assert cli("eval", run, "--episodes", 1, "--json") == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == -5
    assert agent_client.load_policy(run)(0) == 1
    assert len(read_history(run).curve("statistics", "softmax_entropy")) > 5
    assert cli("report", run) == 0
    assert "<h2>Entropy</h2><p>Recent entropy of the softmax policy." in (run / "report.html").read_text()


def test_it_resumes_exactly(installed, server, tmp_path):
    assert_resumes_exactly(find("munchausen").settings(**SMALL, server=server, steps=240, eval_episodes=0), tmp_path)


def test_its_metric_is_exported(installed, server, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    settings = find("munchausen").settings(**SMALL, server=server, run_dir=tmp_path, eval_episodes=0, metrics_port=0)
    scraped = {}

    def look(progress):
        if progress.steps == 520:
            scraped.update(scrape(re.search(r"Metrics at (\S+)", caplog.text)[1]))
        return bool(scraped)

    agent_client.train(settings, look)
    assert 0 < scraped["softmax_entropy"] < 0.7


def test_its_encoder_serves_our_algorithms_too(installed, server, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    agent_client.train(agent_client.DqnSettings(**SMALL, server=server, run_dir=tmp_path, steps=80, eval_episodes=0))
    assert "the encoder fourier" in caplog.text
