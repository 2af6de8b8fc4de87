"""A client and a server with different libraries, in environments that play alike with both."""

import collections
import importlib
import subprocess
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from prometheus_client.parser import text_string_to_metric_families

import agent_client
import tests.envs.trainers
import tests.versions.envs  # noqa: F401
from env_service.games.rock_paper_scissors import RockPaperScissorsEnv
from tests.support.exact_equality import assert_same
from tests.support.servers import http_get, kill_workers
from tests.support.twins import Twins, make_local


def play_through_a_kill(twins, server):
    assert twins.play(30) > 0
    kill_workers(server)
    twins.play(30, seed=None)
    assert (twins.remote.stats.recoveries, twins.remote.stats.lost_episodes) == (1, 0)


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("env_id", ["CartPole-v1", "test/Quirky-v0", "versions/Spawning-v0"])
def test_one_environment(peer, env_id):
    with Twins.single(peer.address, env_id) as twins:
        play_through_a_kill(twins, peer)
        assert twins.remote.spec == twins.local.spec


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector(peer, mode):
    with Twins.vector(peer.address, "test/Quirky-v0", 3, mode) as twins:
        play_through_a_kill(twins, peer)


def test_wrappers_and_frames(peer):
    wrappers = [("FrameStackObservation", {"stack_size": 2})]
    with Twins.single(peer.address, "ALE/Pong-v5", wrappers=wrappers, max_episode_steps=20) as twins:
        play_through_a_kill(twins, peer)


def test_spaces_and_values(peer):
    with Twins.single(peer.address, "versions/Mirror-v0", space="every") as twins:
        play_through_a_kill(twins, peer)
    with Twins.vector(peer.address, "versions/Mirror-v0", 2, space="every") as twins:
        play_through_a_kill(twins, peer)


def test_a_graph(peer):
    """Its samples differ between versions, so only the client draws them."""
    with Twins.single(peer.address, "versions/Mirror-v0", space="graph") as twins:
        twins.compare("observation_space")
        twins.local.reset()
        assert twins.remote.reset()[0] in twins.local.observation_space
        twins.both("step", twins.local.action_space.sample())


@pytest.mark.usefixtures("both_paths")
def test_a_pettingzoo_game(peer):
    remote = agent_client.make_parallel("stepwire/RockPaperScissors-v0", server=peer.address)
    with Twins(remote, RockPaperScissorsEnv()) as twins:
        twins.both("reset", seed=1)
        for step in range(20):
            if step == 10:
                kill_workers(peer)
            twins.both("step", {agent: step * seat % 3 for seat, agent in enumerate(remote.agents)})
            twins.compare("agents")
            if not remote.agents:
                twins.both("reset")
        assert (remote.stats.recoveries, remote.stats.lost_episodes) == (1, 0)


def test_attributes(peer):
    with Twins.single(peer.address, "trainers/Doors-v0") as twins:
        twins.both("reset", seed=0)
        twins.both("set_wrapper_attr", "prize", 2.5)
        twins.local = twins.local.unwrapped
        twins.both("action_masks")
        twins.both("raise_prize", 1)
        assert gymnasium.Wrapper(twins.remote).get_wrapper_attr("lamp").colour == "red"
        kill_workers(peer)
        assert twins.both("step", 3)[1] == 10.5


def test_ids(peer, monkeypatch):
    monkeypatch.setenv("STEPWIRE_SERVER", peer.address)
    importlib.import_module("agent_client.ids").register()
    env_id = "agent_client.ids:remote/trainers.Doors-v0"
    for remote, local in [
        (gymnasium.make(env_id, max_episode_steps=2), make_local("trainers/Doors-v0", max_episode_steps=2)),
        (gymnasium.make_vec(env_id, 3), SyncVectorEnv([lambda: make_local("trainers/Doors-v0")] * 3)),
    ]:
        with Twins(remote, local) as twins:
            assert twins.play(20) > 0
            assert_same(remote.spec.reward_threshold, 20)


def test_metrics(peer):
    envs = agent_client.make_vec("CartPole-v1", 3, server=peer.address)
    with envs, agent_client.export_metrics(envs, port=0) as metrics:
        envs.reset(seed=0)
        for _ in range(5):
            envs.step(np.zeros(3, int))
        metrics.publish()
        assert scrape(metrics.address)["stepwire_client_steps_total"] == 15
    assert scrape(peer.metrics_address)["stepwire_server_steps_total"] >= 15


def scrape(address):
    totals = collections.Counter()
    for family in text_string_to_metric_families(http_get(SimpleNamespace(metrics_address=address), "/metrics")[1]):
        for sample in family.samples:
            totals[sample.name] += sample.value
    return totals


def test_the_server_passes_the_clients_check(peer):
    line = [sys.executable, "-m", "env_service", "check", peer.address, "--env", "trainers/Doors-v0", "--idle", "0"]
    done = subprocess.run([*line, "--steps", "30"], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr
