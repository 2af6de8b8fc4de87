"""The clients and servers of each release work with ours. Their code comes from the repository's history."""

import contextlib
import os
import socket
import subprocess
import sys

import psutil
import pytest

import agent_client
from agent_client.remote import requests
from agent_client.remote.factory import open_vector
from agent_client.remote.indexed import IndexedVectorEnv
from env_service.common.local_server import LocalServer
from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess
from env_service.wire.stream import _may_send_heartbeats
from tests.conftest import ROOT
from tests.support.runs import cli, saved
from tests.support.servers import kill

RELEASES = ["9012f71"]
# Runs on either side's code, so it uses only what the first release has.
CLIENT = """
import os, signal, sys
import gymnasium, numpy as np, pettingzoo, psutil
from gymnasium.utils.env_checker import data_equivalence
import agent_client

root, address, pid = sys.argv[1], sys.argv[2], int(sys.argv[3])
assert agent_client.__file__.startswith(root), agent_client.__file__

def kill_workers():
    for process in psutil.Process(pid).children(recursive=True):
        if process.ppid() != pid and not process.children():
            process.kill()

def compare(remote, local, sample, over):
    assert data_equivalence(remote.reset(seed=1), local.reset(seed=1), exact=True)
    for step in range(60):
        if step == 45:
            kill_workers()
        action = sample()
        result = local.step(action)
        assert data_equivalence(remote.step(action), result, exact=True), step
        if over(result):
            assert data_equivalence(remote.reset(), local.reset(), exact=True)
    assert (remote.stats.recoveries, remote.stats.lost_episodes) == (1, 0)
    remote.close()

for env_id in ("CartPole-v1", "Taxi-v4"):
    local = gymnasium.make(env_id, max_episode_steps=20)
    remote = agent_client.make(env_id, server=address, max_episode_steps=20)
    compare(remote, local, local.action_space.sample, lambda result: result[2] or result[3])
local = gymnasium.make_vec("Pendulum-v1", 3, "sync", max_episode_steps=20)
remote = agent_client.make_vec("Pendulum-v1", 3, server=address, max_episode_steps=20)
compare(remote, local, local.action_space.sample, lambda result: False)
import mpe2
local = pettingzoo.make("parallel", "mpe/simple_push-v3")
remote = agent_client.make_parallel("mpe/simple_push-v3", server=address)
compare(remote, local, lambda: {agent: 1 for agent in local.agents}, lambda result: not local.agents)

try:
    agent_client.make("Cartpole-v1", server=address)
except agent_client.InputError as error:
    assert "Did you mean CartPole-v1" in str(error)
    print("done")
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True, timeout=60)
    if archive.returncode:
        pytest.skip(f"this copy of the repository lacks commit {request.param}")
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True, timeout=60)
    return folder


@pytest.mark.parametrize("old", ["client", "server"])
def test_they_play_and_recover_together(release, old, tmp_path):
    client_root, server_root = (release, ROOT) if old == "client" else (ROOT, release)
    (token := tmp_path / "token").write_text("a-token-for-this-test")
    with contextlib.chdir(server_root), LocalServer("--token-file", str(token)) as server:
        line = [sys.executable, "-c", CLIENT, client_root, server.address, str(server.pid)]
        variables = os.environ | {"STEPWIRE_TOKEN_FILE": str(token)}
        done = subprocess.run(line, cwd=client_root, env=variables, capture_output=True, text=True, timeout=200)
    assert done.stdout.endswith("done\n"), done.stderr


def test_a_released_server_that_is_slow_to_open_is_not_taken_for_frozen(release, server):
    with contextlib.chdir(release), LocalServer("--workers", "1") as old:
        with contextlib.ExitStack() as stopped:
            for process in psutil.Process(old.pid).children(recursive=True):
                process.suspend()
                stopped.callback(process.resume)
            assert not _may_send_heartbeats(Callee(old.address, ClientAccess()))
        assert _may_send_heartbeats(Callee(server, ClientAccess()))


def test_a_released_server_is_not_given_a_replay_that_it_would_get_wrong(release, start_server, server):
    doomed = start_server("--allow-attr", "*")
    with contextlib.chdir(release), LocalServer("--allow-attr", "*") as old:
        addresses = [doomed.address, old.address, server]
        with open_vector(IndexedVectorEnv, "CartPole-v1", 6, addresses, "SameStep", (), None, {}) as envs:
            envs.reset(seed=0)
            envs.set_attr("gravity", 9.0)
            envs._shards.sessions[0].exchange(requests.set_attr("gravity", [1.0, 1.0], [True, False]))
            kill(doomed)
            assert envs.get_attr("gravity")[:2] == (1.0, 9.0)
        with agent_client.make("CartPole-v1", server=old.address) as env:
            assert not hasattr(env, "env")  # which cannot be sent


SEAT = """
import sys
import agent_client

root, seat, servers = sys.argv[1:]
assert agent_client.__file__.startswith(root), agent_client.__file__
for world in "abcd":
    with agent_client.join("stepwire/KeepAway-v0", world=world, seat=seat, server=servers) as env:
        env.reset()
        env.step(0)
"""


def test_seats_of_both_kinds_meet_on_replicas_of_both_kinds(release, server):
    with contextlib.chdir(release), LocalServer() as old:
        seats = {release: ("defender", f"{server},{old.address}"), ROOT: ("attacker", f"{old.address},{server}")}
        players = [subprocess.Popen([sys.executable, "-c", SEAT, root, *seats[root]], cwd=root) for root in seats]
        try:
            assert [player.wait(100) for player in players] == [0, 0]
        finally:
            for player in players:
                player.kill()


RUNS = {
    "dqn": "--env CartPole-v1 --learning-starts 50",
    "ddpg": "--env Pendulum-v1 --learning-starts 250",
    "maddpg": "--env stepwire/KeepAway-v0 --env-args max_cycles=5 --num-envs 4 --warmup-episodes 4",
}
# One process plays for each learner in turn, because torch takes seconds to import.
EACH = """
import sys
import agent_client
from agent_client.cli import dispatch

assert agent_client.__file__.startswith(sys.argv[1]), agent_client.__file__
for line in sys.stdin:
    try:
        dispatch(line.split())
        print("done", flush=True)
    except agent_client.StepwireError as error:
        print(repr(str(error)), flush=True)
"""


@contextlib.contextmanager
def commands_of(root):
    """Yields `start(line)`, which runs a command on the code in `root`, and returns a wait for how it ended."""
    line, pipe = [sys.executable, "-c", EACH, root], subprocess.PIPE
    with subprocess.Popen(line, cwd=root, stdin=pipe, stdout=pipe, text=True) as process:

        def start(command):
            print(command, file=process.stdin, flush=True)
            return lambda: process.stdout.readline().strip()

        try:
            yield start
        finally:
            process.kill()


def test_actors_and_learners_work_together_or_say_why_not(release, server, tmp_path):
    def together(learner, actor, run):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        folder = tmp_path / f"{len(list(tmp_path.iterdir()))}"
        brief = f"--steps 300 --hidden 8 --batch-size 8 --eval-episodes 0 --weights-every 64 --run-dir {folder}"
        listen = f"--listen.port {port} --listen.idle-timeout 60"
        learned = learner(f"learner {run} {brief} --server {server} {listen}")
        line = f"actor --learner 127.0.0.1:{port} --server {server} --learner-timeout 60"
        if (played := actor(line)()) != "done":
            assert cli(*line.split()) == 0  # Today's finishes the run.
        return played, learned(), saved(folder, "progress")["progress"]["updates"]

    with commands_of(release) as old, commands_of(ROOT) as new:
        for learner, actor in (old, new), (new, old):
            for algorithm, flags in RUNS.items():
                played, learned, updates = together(learner, actor, f"{algorithm} {flags}")
                assert (played, learned) == ("done", "done"), algorithm
                assert updates, algorithm
        taxi = "dqn --env Taxi-v4"
        assert together(new, old, f"{taxi} --no-action-masks")[:2] == ("done", "done")
        assert "lacks action masks (--no-action-masks turns" in together(new, old, taxi)[0]
        assert "lacks --layer-norm" in together(new, old, "dqn --env CartPole-v1 --layer-norm")[0]
