"""A signal saves and ends a run within seconds, even if its server has gone or has frozen."""

import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import psutil
import pytest

from agent_client import DdpgSettings, HmatSettings, LemolSettings, PpoSettings, SacSettings, resume, train
from agent_client.telemetry.run_log import read_history
from agent_client.training import signals
from tests.support.runs import differences, saved
from tests.support.servers import kill, workers_of

TEAMS = {"env": "stepwire/BoxPush-v0", "num_envs": 2, "time_limit": 6, "period": 2, "eval_episodes": 0}
QUICK = {"trial_updates": 1, "student_updates": 1, "expert": {"num_envs": 2, "rounds": 1, "updates": 1}}


def freeze(server):
    for process in [*workers_of(server), psutil.Process(server.pid)]:
        process.suspend()


@pytest.mark.parametrize(
    ("where", "harm"), [("steps", kill), ("steps", freeze), ("evaluation", kill), ("rounds", kill), ("actors", kill)]
)
def test_it_saves_and_ends(small, start_server, server, tmp_path, monkeypatch, where, harm):
    monkeypatch.setattr(signals, "GRACE_SECONDS", 0.2)
    doomed, harmed = start_server(), []
    settings = small(server=doomed.address, steps=10_000, actors=int(where == "actors"))
    if where == "evaluation":  # The last one, which follows the callback.
        settings = small(server=doomed.address, steps=24, eval_episodes=1)
    if where == "rounds":
        settings = HmatSettings(**TEAMS, **QUICK, server=doomed.address, run_dir=tmp_path / "run")
    terminate = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGTERM])

    def callback(progress):
        if progress.steps >= 24 and not harmed:
            harmed.extend([progress.steps, time.monotonic(), *workers_of(doomed)])
            harm(doomed)
            terminate.start()

    try:
        with pytest.raises(signals.Interrupted, match=r"SIGTERM\. Saved at step"):
            train(settings, callback)
    finally:
        terminate.cancel()
        for worker in harmed[2:]:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    assert time.monotonic() - harmed[1] < 9  # A frozen server takes 10 s to notice, and recovery waits for 120 s.
    steps = saved(settings.run_dir, "progress")["progress"]["steps"]
    assert steps >= harmed[0]
    assert resume(settings.run_dir, steps + 12, server=server, actors=0).steps >= steps + 12


BRIEF = {"steps": 96, "num_envs": 2, "hidden": (8,), "batch_size": 8, "eval_episodes": 0}
SEATS = {"env": "stepwire/KeepAway-v0", "env_args": {"max_cycles": 5}, "warmup_episodes": 2, "train_freq": 4}


@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "ddpg", "sac", "lemol"])
def test_a_step_that_got_no_answer_is_sent_again(small, cartpole_demos, start_server, server, tmp_path, algorithm):
    settings = {
        "dqn": small(steps=96, demos=[cartpole_demos], demo_use="both", advice={"follow": 3}, learning_starts=6),
        "ppo": PpoSettings(**BRIEF, env="Pendulum-v1", rollout_steps=6, epochs=1),
        "ddpg": DdpgSettings(**BRIEF, env="Pendulum-v1", learning_starts=8),
        "sac": SacSettings(**BRIEF, env="Pendulum-v1", learning_starts=8, updates_per_step=0.5),
        "lemol": LemolSettings(**BRIEF, **SEATS, seat="defender"),
    }[algorithm]
    whole, parts, doomed = tmp_path / "whole", tmp_path / "parts", start_server()
    train(replace(settings, server=server, run_dir=whole))

    def callback(progress):
        if progress.steps == 66:
            freeze(doomed)
            os.kill(os.getpid(), signal.SIGTERM)

    frozen = [*workers_of(doomed), psutil.Process(doomed.pid)]
    try:
        with mock.patch.object(signals, "GRACE_SECONDS", 0.0), pytest.raises(signals.Interrupted, match="step 66"):
            train(replace(settings, server=doomed.address, run_dir=parts), callback)
    finally:
        for process in frozen:
            process.kill()
    resume(parts, callback=lambda _: True, server=server)  # Saved again before that step is sent.
    resume(parts, server=server)
    assert differences(saved(whole, "policy", "learner"), saved(parts, "policy", "learner")) == []
    assert read_history(whole).of_kind("episode") == read_history(parts).of_kind("episode")
