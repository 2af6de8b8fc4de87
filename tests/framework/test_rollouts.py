import itertools
import signal
from dataclasses import replace

import numpy as np
import pytest

from agent_client import resume, train
from agent_client.training.signals import Interrupted
from tests.support import toy_algorithm as toys
from tests.support.runs import assert_resumes_exactly, differences, saved
from tests.support.servers import kill_workers


def test_a_rollout_is_consecutive_steps_played_with_the_newest_weights(toy):
    totals = {}
    progress = train(toy(steps=26), lambda progress: totals.update({progress.steps: progress.updates}))
    assert (progress.steps, len(toys.SEEN)) == (26, 3)
    assert totals == {steps: steps // 8 * 3 for steps in range(0, 27, 2)}
    played_with = [np.unique(rollout.extras["played_with"]).item() for rollout in toys.SEEN]
    assert played_with[0] == 0 < played_with[1] < played_with[2]
    last = toys.SEEN[2]  # The time limit of 10 falls in it.
    assert last.observations[..., 0].T.tolist() == [[8, 9, 0, 1]] * 2
    assert last.next_observations[..., 0].T.tolist() == [[9, 10, 1, 2]] * 2
    assert last.continues.T.tolist() == [[True, False, True, False]] * 2
    assert last.valid.all()


@pytest.mark.parametrize("stop", [2, 8, 14])
def test_it_resumes_exactly_from_any_step(toy, tmp_path, stop):
    assert_resumes_exactly(toy(), tmp_path, stop)


@pytest.mark.parametrize(("signalled", "kept"), [(2, 0), (8, 6)], ids=["pretraining", "learning"])
def test_a_signal_between_updates_takes_them_back(toy, tmp_path, monkeypatch, signalled, kept):
    steps = {"obs": np.zeros((6, 2), "f"), "acts": np.ones(5, int), "indices": np.zeros(0, int), "terminal": [True]}
    np.savez(tmp_path / "d.npz", **steps)
    settings, calls = toy(demos=tmp_path / "d.npz"), itertools.count(1)
    monkeypatch.setattr(
        toys.Adder, "report", lambda _: (next(calls) == signalled and signal.raise_signal(signal.SIGTERM)) or {}
    )
    with pytest.raises(Interrupted):
        train(settings)
    assert saved(settings.run_dir, "progress")["progress"]["updates"] == kept
    assert toys.SEEN == [] or toys.SEEN[0].extras["played_with"].min() == 15
    resume(settings.run_dir)
    train(replace(settings, run_dir=tmp_path / "whole"))
    both = (saved(run, "policy", "learner", "progress") for run in (tmp_path / "whole", settings.run_dir))
    assert differences(*both) == []


def test_a_lost_step_is_marked_and_breaks_the_chain(toy, start_server):
    server, kills = start_server(), [kill_workers]
    settings = toy(env="test/Unrepeatable-v0", server=server.address, rollout_steps=5, steps=8)
    train(settings, lambda progress: kills.pop()(server) if progress.steps == 4 and kills else None)
    (rollout,) = toys.SEEN
    assert rollout.valid.T.tolist() == [[True, True, False, True, True]] * 2
    assert rollout.continues.T.tolist() == [[True, False, False, True, False]] * 2
