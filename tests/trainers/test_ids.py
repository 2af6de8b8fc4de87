"""Programs that take only an id."""

import importlib

import gymnasium
import numpy as np
import pytest

import agent_client
from tests.envs import trainers
from tests.support.exact_equality import assert_same
from tests.support.servers import kill_workers


@pytest.fixture
def served(start_server, monkeypatch, fresh_ids):
    monkeypatch.setenv("STEPWIRE_SERVER", (server := start_server()).address)
    return server


def play(env, steps):
    env.action_space.seed(0)
    yield env.reset(seed=0)
    for _ in range(steps):
        yield (result := env.step(env.action_space.sample()))
        if not hasattr(env, "num_envs") and (result[2] or result[3]):
            yield env.reset()


@pytest.mark.parametrize("limit", [None, 7, 230, -1])
def test_time_limits_are_those_of_the_local_id(served, limit):
    local = gymnasium.make("Pendulum-v1", max_episode_steps=limit, g=3.0)
    with gymnasium.make("agent_client.ids:remote/Pendulum-v1", max_episode_steps=limit, g=3.0) as remote:
        assert_same(list(play(remote, 240)), list(play(local, 240)))
        assert remote.spec.max_episode_steps == local.spec.max_episode_steps


def test_a_vector_takes_one_message_a_step_and_a_namespace_becomes_a_prefix(served):
    local = gymnasium.make_vec("trainers/Doors-v0", 4)
    with gymnasium.make_vec("agent_client.ids:remote/trainers.Doors-v0", 4) as remote:
        assert_same(list(play(remote, 30)), list(play(local, 30)))
        assert (remote.stats.round_trips, remote.spec.reward_threshold) == (31, 20)
    assert "remote/stepwire.KeepAway-v0" not in gymnasium.registry  # It has several agents.
    with gymnasium.make(
        gymnasium.envs.registration.EnvSpec.from_json(gymnasium.spec("remote/ALE.Pong-v5").to_json())
    ) as env:
        assert env.unwrapped.get_action_meanings()[1] == "FIRE"


def test_a_lost_episode_is_a_truncation_unless_asked_otherwise(served):
    envs = gymnasium.make_vec("agent_client.ids:remote/trainers.Fickle-v0", 2, "sync")
    strict = gymnasium.make("remote/trainers.Fickle-v0", truncate_lost=False)
    list(play(envs, 2)), list(play(strict, 2))
    kill_workers(served)
    assert envs.step(np.zeros(2, int))[4]["episode_lost"].all()
    assert not np.any([envs.step(np.zeros(2, int))[3] for _ in range(3)])
    with pytest.raises(agent_client.EpisodeLost):
        strict.step(0)
    envs.close(), strict.close()


def test_without_a_server_it_has_what_this_process_registers(served, monkeypatch):
    monkeypatch.delenv("STEPWIRE_SERVER")
    ids = importlib.import_module("agent_client.ids")
    monkeypatch.setitem(gymnasium.registry, "Late-v0", gymnasium.envs.registration.EnvSpec("Late-v0", trainers.Doors))
    ids.register()
    for env_id in ("Late-v0", "stepwire/Lane-v0"):
        with gymnasium.make(ids.remote_id(env_id)) as env:
            assert len(list(play(env, 3))) >= 4


def test_a_server_that_is_not_there_is_named(served, monkeypatch):
    monkeypatch.setenv("STEPWIRE_CONNECT_TIMEOUT", "0.3")
    served.close()
    with pytest.raises(agent_client.ServerUnavailable, match=f"nothing listens at {served.address}"):
        gymnasium.make("agent_client.ids:remote/CartPole-v1")
