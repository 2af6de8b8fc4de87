"""`export_metrics` counts what a trainer's own bookkeeping would."""

import gc
import socket
from statistics import fmean

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from prometheus_client.parser import text_string_to_metric_families
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback

import agent_client
from agent_client.sb3 import MetricsCallback, make_vec_env
from agent_client.telemetry.client_metrics import automatic_metrics
from tests.support.processes import fetch
from tests.support.servers import eventually, kill_workers


def scraped(metrics, env_id):
    families = text_string_to_metric_families(fetch(f"http://{metrics.address}/metrics"))
    samples = [sample for family in families for sample in family.samples if sample.labels.get("env") == env_id]
    return {sample.name.removeprefix("stepwire_client_").removesuffix("_total"): sample.value for sample in samples}


def published(metrics, env_id):
    metrics.publish()
    return scraped(metrics, env_id)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vectors_steps_and_episodes(server, mode):
    envs, episodes, steps = agent_client.make_vec("CartPole-v1", 3, server=server, autoreset_mode=mode), [], np.zeros(3)
    with envs, agent_client.export_metrics(gymnasium.vector.VectorWrapper(envs), port=0) as metrics:
        envs.reset(seed=0)
        for _ in range(120):
            _, rewards, terminated, *_ = envs.step(np.zeros(3, int))
            steps += rewards
            episodes += steps[terminated].tolist()
            steps[terminated] = 0
            if mode == AutoresetMode.DISABLED and terminated.any():
                envs.reset(options={"reset_mask": terminated})
        values = published(metrics, "CartPole-v1")
    assert (values["steps"], values["episodes"]) == (sum(episodes) + steps.sum(), len(episodes))
    assert values["episode_return"] == values["episode_length"] == pytest.approx(fmean(episodes[-20:]))
    assert values["round_trips"] == envs.stats.round_trips
    assert 0 < values["wait_ratio"] <= 1


def test_with_no_argument_it_has_every_kind_that_is_opened_and_keeps_those_that_are_gone(server):
    with agent_client.export_metrics(port=0, run="mine") as metrics:
        for _ in range(2):
            with gymnasium.wrappers.TimeLimit(agent_client.make("Pendulum-v1", server=server), 5) as env:
                env.reset(seed=0)
                total = sum(env.step([0.0])[1] for _ in range(5))
                env.reset()
            del env
            gc.collect()
            metrics.publish()
        with agent_client.make_parallel("stepwire/KeepAway-v0", server=server) as game:
            game.reset(seed=0)
            rewards = [game.step(dict.fromkeys(game.agents, 0))[1] for _ in iter(lambda: bool(game.agents), False)]
        with agent_client.make_aec("classic/tictactoe-v3", server=server) as turns:
            turns.reset()
            for move in (0, 3, 1, 4, 2, None, None):
                turns.step(move)
        with agent_client.make_parallel_vec("mpe/simple_push-v3", 3, server=server, max_cycles=2) as worlds:
            worlds.reset(seed=0)
            for _ in range(2):
                worlds.step(dict.fromkeys(worlds.possible_agents, np.zeros(3, int)))
        eventually(lambda: scraped(metrics, "mpe/simple_push-v3").get("episodes") == 3)
        pendulum, keepaway = scraped(metrics, "Pendulum-v1"), scraped(metrics, "stepwire/KeepAway-v0")
        assert scraped(metrics, "classic/tictactoe-v3")["episodes"] == 1
    assert (pendulum["steps"], pendulum["episodes"], pendulum["episode_return"]) == (10, 2, pytest.approx(total))
    assert keepaway["episode_return"] == pytest.approx(sum(fmean(each.values()) for each in rewards))


def test_a_lost_episode_is_counted_as_that_alone(start_server):
    server = start_server()
    envs = agent_client.make_vec("trainers/Fickle-v0", 2, server=server.address)
    with envs, agent_client.export_metrics(envs, port=0) as metrics:
        envs.reset(seed=0), envs.step([0, 0])
        kill_workers(server)
        for _ in range(3):  # the truncation, the reset and a step
            envs.step([0, 0])
        values = published(metrics, "trainers/Fickle-v0")
    assert [values[key] for key in ("steps", "episodes", "recoveries", "lost_episodes")] == [4, 0, 1, 2]


def test_stable_baselines3s_own_figures(server):
    envs, held_out = (make_vec_env("CartPole-v1", 2, server=server) for _ in range(2))
    callback, evaluation = MetricsCallback(port=0), EvalCallback(held_out, n_eval_episodes=2, eval_freq=50, verbose=0)
    model = DQN("MlpPolicy", envs, learning_starts=20, seed=0).learn(200, [callback, evaluation], log_interval=None)
    with callback.metrics as metrics:
        values = scraped(metrics, "CartPole-v1")
    assert values["loss"] == model.logger.name_to_value["train/loss"]
    assert values["evaluation_return"] == evaluation.last_mean_reward
    assert values["episode_return"] == pytest.approx(fmean(episode["r"] for episode in model.ep_info_buffer))
    assert [values[key] for key in ("steps", "progress_ratio", "replay_transitions")] == [200, 1, 200]
    assert values["updates"] == model._n_updates
    envs.close(), held_out.close()


def test_processes_share_a_range_of_ports(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setenv("STEPWIRE_METRICS_PORT", f"{port}-{port + 20}")
        with agent_client.export_metrics() as metrics:
            assert port < int(metrics.address.rpartition(":")[2]) <= port + 20
        with pytest.raises(agent_client.InputError, match="Cannot serve metrics"):
            agent_client.export_metrics(port=port)


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(agent_client.InputError, match="CartPoleEnv is not a remote environment"):
        agent_client.export_metrics(gymnasium.make("CartPole-v1"), port=0)
    with agent_client.export_metrics(port=0) as metrics, pytest.raises(agent_client.InputError, match="mean loss"):
        metrics.log(los=1)
    monkeypatch.setenv("STEPWIRE_METRICS_PORT", "ninety")
    with pytest.raises(agent_client.InputError, match="STEPWIRE_METRICS_PORT must be a port"):
        agent_client.export_metrics()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@pytest.mark.parametrize("spare", [0, 20])
def test_a_programs_own_call_and_the_variable_make_one_export(server, monkeypatch, free_port, spare):
    monkeypatch.setenv("STEPWIRE_METRICS_PORT", f"{free_port}-{free_port + spare}")
    envs, automatic = make_vec_env("CartPole-v1", server=server), automatic_metrics()
    with agent_client.export_metrics(run="mine") as metrics:
        assert (automatic.is_open, metrics.address, automatic_metrics()) == (False, automatic.address, metrics)
    envs.close()


def test_each_call_of_learn_may_have_a_callback_on_the_same_port(server, free_port):
    envs, (first, second) = make_vec_env("CartPole-v1", server=server), [MetricsCallback(port=free_port) for _ in "ab"]
    model = DQN("MlpPolicy", envs)
    for callback, steps in [(first, 8), (second, 8), (first, 8), (first, 16)]:
        model.learn(8, callback)
        assert scraped(callback.metrics, "CartPole-v1")["steps"] == steps
    first.metrics.close(), envs.close()
