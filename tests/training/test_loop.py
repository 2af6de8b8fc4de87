import logging
import math
import re
import socket
import urllib.request
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import agent_client
from agent_client.agents.dqn.algorithm import Dqn
from agent_client.demos import record
from agent_client.errors import InputError
from agent_client.replay.replay import Replay
from agent_client.shaping.settings import PotentialSettings
from agent_client.telemetry.metrics import BY_KEY
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import train
from agent_client.training.evaluation import evaluate
from agent_client.training.policy import load_policy, read_trained
from agent_client.training.scoring import score_run
from tests.support.runs import differences, saved
from tests.support.servers import kill_workers


def replayed(run_dir, **options):
    """Enough draws from a run's replay to see all of it."""
    replay = Replay(8, np.random.default_rng(0))
    replay.load_state_dict(saved(run_dir, "learner")["learner"]["replay"])
    return replay.sample(3000, gamma=1.0, **options)


@pytest.mark.parametrize("argument", ["first_action=5", "pixels=true"])
def test_it_learns_a_corridor(small, argument):
    settings = small(
        env="test/Corridor-v0", env_args=(argument,), steps=1200, lr=3e-3, n_step=2, eval_episodes=1, target_every=20
    )
    assert train(settings).evaluation_return == -5


def test_demonstrations_teach_before_the_first_step_even_without_rewards(small, tmp_path):
    np.savez(tmp_path / "d.npz", obs=np.arange(6), acts=np.ones(5, int), indices=np.zeros(0, int), terminal=[True])
    for demos, score in ((), -30), ((str(tmp_path / "d.npz"),), -5):
        run = tmp_path / f"run{score}"
        train(
            small(
                env="test/Corridor-v0", demos=demos, run_dir=run, steps=3, pretrain_updates=60, lr=0.01, eval_episodes=1
            )
        )
        assert read_history(run).curve("evaluation", "mean_return")[0] == (0, score)
    batch = replayed(run)
    assert np.array_equal(batch.rewarded, ~batch.demonstrated)


def test_a_games_own_batched_form_trains_the_same_agent(small, tmp_path):
    lane = {"env": "stepwire/Lane-v0", "env_args": ("max_episode_steps=15",), "steps": 90, "eval_episodes": 2}
    for batched in (False, True):
        train(small(run_dir=tmp_path / str(batched), batched=batched, **lane))
    assert differences(*(saved(tmp_path / name, "policy", "learner") for name in ("False", "True"))) == []


def test_the_executed_action_is_what_is_stored(small):
    settings = small(env="test/Stubborn-v0", learning_starts=1000)
    train(settings)
    batch = replayed(settings.run_dir)
    assert np.array_equal(batch.actions, batch.returns)
    assert set(batch.actions[batch.observations[:, 0] % 2 == 1]) == {0, 1, 2}


def test_a_lost_episodes_invented_step_is_in_no_return(small, start_server):
    server, kills = start_server(), [kill_workers]
    settings = small(env="test/Unrepeatable-v0", server=server.address, steps=60, learning_starts=1000)
    train(settings, lambda progress: kills.pop()(server) if progress.steps == 12 and kills else None)
    batch = replayed(settings.run_dir, n_step=3)
    spanned = batch.next_observations[:, 0] - batch.observations[:, 0]
    assert len(set(batch.observations[:, 1])) == 2
    assert np.array_equal(batch.observations[:, 1], batch.next_observations[:, 1])
    assert np.array_equal(batch.returns, spanned)  # Every true step pays 1.
    assert spanned.min() == 1
    assert batch.discounts.min() == 1  # Neither the loss nor the time limit is a terminal.
    history = read_history(settings.run_dir)
    assert [line["length"] for line in history.of_kind("episode")] == [10] * 3
    assert history.curve("statistics", "lost_episodes")[-1] == (60, 3)


def test_rewards_are_squashed_then_shaped_for_learning_and_raw_in_the_log(small, server, tmp_path):
    with agent_client.make("test/Counter-v0", server=server, reward=-9.0) as env:
        record(env, "random", episodes=1, out=tmp_path / "d", seed=0)
    demos = (str(tmp_path / "d"),)
    potential = PotentialSettings(demos=demos, scale=11)  # Φ is 1 + the time.
    settings = small(
        env="test/Counter-v0",
        env_args=("reward=-9.0",),
        steps=30,
        gamma=0.5,
        signed_log_reward=True,
        potential=potential,
        demos=demos,
        demo_trial=0,
    )
    train(settings)
    batch = replayed(settings.run_dir)
    phi = batch.observations[:, 0] + 1
    assert batch.returns == pytest.approx(-math.log(10) + 0.5 * (phi + 1) - phi, abs=1e-4)
    assert 0 < batch.demonstrated.mean() < 1
    assert [line["return"] for line in read_history(settings.run_dir).of_kind("episode")] == [-90] * 3


def test_the_episode_schedule_learns_only_between_episodes(small):
    seen = {}
    settings = small(env="test/Counter-v0", schedule="episode", learning_starts=0, train_freq=2, steps=35)
    train(settings, lambda progress: seen.update({progress.steps: progress.updates}))
    assert seen == {steps: steps // 10 * 5 for steps in range(36)}


def test_evaluation_equals_one_local_episode_after_another(small):
    settings = small(steps=400, eval_every=100, eval_episodes=3)
    progress = train(settings)
    curve = read_history(settings.run_dir).curve("evaluation", "mean_return")
    assert [step for step, _ in curve] == [0, 102, 201, 300, 402]
    best_step, best = max(reversed(curve), key=lambda point: point[1])
    assert (progress.best_return, score_run(settings.run_dir, 1, 0, best=True)["steps"]) == (best, best_step)

    policy, env, lengths = load_policy(settings.run_dir), gymnasium.make("CartPole-v1"), []
    for seed in range(50, 57):
        observation, _ = env.reset(seed=seed)
        lengths.append(1)
        while not any((result := env.step(policy(observation)))[2:4]):
            observation = result[0]
            lengths[-1] += 1
    assert len(set(lengths)) > 1
    assert score_run(settings.run_dir, 7, 50)["returns"] == lengths
    with closing(Dqn(settings).make_envs(3)) as envs:
        batched = read_trained(settings.run_dir, False, lambda same: same).policy
        assert evaluate(envs, batched, float, 7, 50).scores.tolist() == lengths
    with pytest.raises(InputError, match="takes one observation of Box"):
        policy(np.zeros(5))


def test_a_running_trainer_exports_its_metrics(small, cartpole_demos, caplog):
    caplog.set_level(logging.INFO)
    pages = []

    def scrape(progress):
        if progress.steps == 204:
            with urllib.request.urlopen(re.search(r"Metrics at (\S+)", caplog.text)[1], timeout=30) as page:
                pages.append(page.read().decode())

    guided = {"demos": cartpole_demos, "demo_use": "both", "demo_trial": 0, "env_args": {"max_episode_steps": 40}}
    settings = small(**guided, exploration="parameter-noise", metrics_port=0, eval_episodes=1)
    train(settings, scrape)
    samples = [sample for family in text_string_to_metric_families(pages[0]) for sample in family.samples]
    values = {sample.name: sample.value for sample in samples if sample.labels == {"env": "CartPole-v1", "run": "run"}}
    positive = "steps updates episodes progress_ratio steps_per_second updates_per_second episode_return "
    positive += "episode_length evaluation_return round_trips round_trip_seconds wait_seconds wait_ratio loss "
    positive += "exploration replay_transitions replay_demonstration_ratio shaping_term parameter_noise"
    assert [key for key in positive.split() if not values[BY_KEY[key].name] > 0] == []
    assert values["stepwire_client_recoveries_total"] == values["stepwire_client_lost_episodes_total"] == 0
    assert values["stepwire_client_replay_transitions"] == 120 + values["stepwire_client_steps_total"]
    assert values["stepwire_client_wait_ratio"] < 1
    assert any(line["switches"] for line in read_history(settings.run_dir).of_kind("episode"))


def test_a_metrics_port_in_use_is_one_message_and_leaves_no_folder(small):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = small(metrics_port=taken.getsockname()[1])
        with pytest.raises(InputError, match="already in use"):
            train(settings)
    assert not settings.run_dir.exists()
