"""`env-service check --env ID`, with no server to start."""

import json
import re
import subprocess
import sys

import pytest

from env_service.conformance.settings import Check
from env_service.conformance.suite import find_subject
from env_service.env_checker.suite import check_environment, check_on_own_server
from env_service.wire.errors import InputError
from tests.conftest import ROOT


def command(*arguments, folder=None):
    line = [sys.executable, "-m", "env_service", "check", *arguments, "--steps", "60"]
    return subprocess.run(line, capture_output=True, text=True, timeout=200, cwd=folder)


def outcomes(server, env_id, **settings):
    subject = find_subject(Check(address=server, env=env_id, steps=60, **settings))
    return {outcome.name: outcome for outcome in check_environment(subject)}


def test_an_environment_in_the_current_folder_passes():
    done = command("--env", "example/Orchard-v0", "--import", "orchard", folder=ROOT / "examples/own_environment")
    assert re.findall(r"^passed +(\S+-recovers)", done.stdout, re.MULTILINE) == ["single-recovers", "vector-recovers"]
    assert (done.returncode, done.stderr) == (0, "")


def test_arguments_and_wrappers_are_checked_too():
    arguments = ["--env", "FrozenLake-v1", "--json", "--wrappers", "FrameStackObservation(stack_size=2)", "--env-args"]
    assert json.loads(command(*arguments, "map_name=8x8").stdout)["ok"]
    done = command(*arguments, "map_name=9x9")
    assert done.returncode == 1
    assert re.search(r"KeyError: '9x9' File .*frozen_lake.py", json.loads(done.stdout)["checks"][0]["reason"])


@pytest.mark.parametrize(
    ("env_id", "forms"),
    [
        ("CartPole-v1", {"single", "vector", "batched"}),
        ("classic/connect_four-v3", {"aec"}),
        ("mpe/simple_adversary-v3", {"aec", "parallel", "parallel-vector"}),
        ("stepwire/KeepAway-v0", {"parallel", "parallel-vector"}),
    ],
)
def test_every_form_is_played_and_recovered(server, env_id, forms):
    found = outcomes(server, env_id)
    assert {outcome.status for outcome in found.values()} == {"passed"}
    assert {name.removesuffix("-recovers") for name in found if name.endswith("-recovers")} == forms


def test_a_game_with_several_agents_can_be_checked_on_a_running_server(server):
    done = command(server, "--env", "classic/tictactoe-v3")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "4 passed, 0 failed, 0 skipped")


@pytest.mark.parametrize(
    ("name", "check", "status", "reason"),
    [
        ("Haunted", "single-recovers", "failed", r"another Haunted\.ghosts\. Give it save_state and load_state"),
        ("Environmental", "single-recovers", "failed", r"where a server cannot look.*Give it save_state"),
        ("Timed", "single-repeats", "failed", r"step 2 gave another info\['stats'\]\['now'\].*keep the clock out"),
        ("GlobalDice", "vector-keeps-apart", "warning", r"--one-per-process carry/GlobalDice-v0"),
    ],
)
def test_a_fault_is_named_with_its_remedy(server, name, check, status, reason):
    outcome = outcomes(server, f"carry/{name}-v0")[check]
    assert outcome.status == status
    assert re.search(reason, outcome.reason)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("Harmless", r"Harmless\.began.*With --trust, it went on exactly"), ("Iterated", r"counter.*Do not use --trust")],
)
def test_it_tries_whether_trust_would_be_safe(name, verdict):
    coming = check_on_own_server(Check(env=f"tests.envs.carryover:carry/{name}-v0", steps=90))
    assert re.search(verdict, next(outcome for outcome in coming if outcome.name == "single-recovers").reason)
    coming.close()


def test_an_unknown_id_points_to_import():
    with pytest.raises(InputError, match=r"Nothing registers 'MiniGrid-Empty-5x5-v0'.*--import"):
        next(check_on_own_server(Check(env="MiniGrid-Empty-5x5-v0")))
    with pytest.raises(InputError, match="--import is for the check's own server"):
        Check(address="localhost:1", env="CartPole-v1", imports=(("minigrid",),))
