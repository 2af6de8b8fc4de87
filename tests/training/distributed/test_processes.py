"""Actors and learners as processes, and the signals that they get."""

import re
import signal

import psutil
import pytest

from agent_client.errors import StepwireError
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import train
from agent_client.training.distributed.local import LocalActors
from tests.support.actors import scrape, until
from tests.support.runs import cli, saved

# Slow enough for a run to last, without using the processor.
SLOW = ["--env", "test/Dawdler-v0", "--num-envs", 1, "--weights-every", 10, "--metrics-port", 0, "--eval-episodes", 0]
SMALL = ["--hidden", 8, "--batch-size", 8, "--learning-starts", 10, "--train-freq", 10, "--checkpoint-every", 20]


def announced(process, pattern):
    def look():
        assert process.poll() is None
        return re.search(pattern + r" (\S+)\n", process.said())

    return until(look)[1]


def metric(process, name):
    return scrape(announced(process, "Metrics at")).get(name, 0)


def steps_saved(run):
    return saved(run, "progress")["progress"]["steps"]


def actors_of(parent):
    return [child for child in psutil.Process(parent.pid).children() if LocalActors.__module__ in child.cmdline()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_actors_come_and_go_and_outlive_a_killed_learner(spawn, server, tmp_path):
    run = tmp_path / "run"
    command = ["learner", "dqn", *SLOW, *SMALL, "--server", server, "--run-dir", run, "--auto-resume"]
    learner = spawn(*command, "--listen.port", 0)
    address = announced(learner, "Listening for actors on")
    staying, leaving = (spawn("actor", "--learner", address, "--server", server, "--metrics-port", 0) for _ in range(2))
    until(lambda: metric(learner, "actors") == 2 and metric(leaving, "actor_steps_total"))
    leaving.terminate()
    assert leaving.wait(60) == 0
    until(lambda: "has left" in learner.said() and metric(learner, "actors") == 1 and steps_saved(run) >= 40)

    learner.kill()
    learner.wait(60)
    kept = steps_saved(run)
    until(lambda: "Waiting up to" in staying.said())
    learner = spawn(*command, "--listen.port", address.rpartition(":")[2], "--steps", kept + 50)
    assert (learner.wait(150), staying.wait(60)) == (0, 0)
    assert "The learner is back" in staying.said()
    assert f"at step {kept} of" in learner.said()

    # Each step of this game shows a number of its own, so one that was stored twice would show.
    columns = saved(run, "learner")["learner"]["replay"]["store"]["columns"]
    stepped = columns["reward"] == 1
    assert len({row.tobytes() for row in columns["observation"][stepped]}) == stepped.sum() == steps_saved(run)
    ends = [line["step"] for line in read_history(run).of_kind("episode")]
    assert ends == sorted(ends)
    assert "Traceback" not in learner.said() + staying.said() + leaving.said()


def test_local_actors_are_replaced_and_die_with_their_parent_whose_run_resumes(spawn, server, tmp_path, capsys):
    run = tmp_path / "run"
    parent = spawn("train", "dqn", *SLOW, *SMALL, "--server", server, "--run-dir", run, "--actors", 1)
    (first,) = until(lambda: actors_of(parent))
    first.kill()
    until(lambda: "Starting another" in parent.said() and steps_saved(run) >= 20)
    (second,) = actors_of(parent)
    parent.kill()
    parent.wait(60)
    until(lambda: has_ended(second), 30)

    kept, before = steps_saved(run), psutil.Process().children()
    assert cli("resume", run, "--steps", kept + 20) == 0
    assert "has joined" in capsys.readouterr().err
    assert steps_saved(run) >= kept + 20
    assert set(psutil.Process().children()) <= set(before)


def test_a_local_actor_that_fails_stops_the_run_which_saves(small, capfd):
    settings = small(env="test/Counter-v0", env_args=("fail_after=15",), actors=1, synchronous=True, weights_every=30)
    with pytest.raises(StepwireError, match="Its own message is above"):
        train(settings)
    assert "worn out" in capfd.readouterr().err
    assert steps_saved(settings.run_dir) == 30


def test_actors_that_keep_being_killed_are_not_replaced_for_ever(small):
    actors, before = LocalActors(small(actors=1), "127.0.0.1:0", "token", lambda _: None), psutil.Process().children()

    def kill_one():
        actors.tend()
        (child,) = set(psutil.Process().children()) - set(before)
        child.send_signal(signal.SIGKILL)
        until(lambda: has_ended(child))

    for _ in range(4):
        kill_one()
    with pytest.raises(StepwireError, match="killed 4 times"):
        actors.tend()
