"""`record`, `demos info` and `demos convert`, through a real server."""

import json
import signal
import subprocess
import sys

import gymnasium
import minari
import numpy as np
import pygame
import pytest

import agent_client
from agent_client import InputError
from agent_client.cli import dispatch
from agent_client.demos import Game, load_demos, play
from tests.support.demo_files import write_chained, write_obs


@pytest.fixture
def run(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        dispatch([*line.split(), "--server", server])
        return capsys.readouterr().out

    return run


def test_a_recording_through_a_server_equals_local_play(run):
    said = run("record --env MountainCar-v0 --env-args max_episode_steps=120 --episodes 2 --out car")
    assert said == "Recorded 2 episodes (221 steps, mean return -110.5) to car\n"
    env = gymnasium.make("MountainCar-v0", max_episode_steps=120)
    for recorded, local in zip(load_demos("car", Game.of(env)), play(env, "expert", episodes=2), strict=True):
        np.testing.assert_equal(vars(recorded) | {"source": ""}, vars(local) | {"source": ""})

    facts = json.loads(run("demos info car --json"))
    assert (facts["env"], facts["steps"], facts["terminated"], facts["truncated"]) == ("MountainCar-v0", 221, 1, 1)
    assert "2 (1 terminated, 1 truncated)" in run("demos info car")


def test_wrappers_and_the_seed_reach_the_recording(run):
    run(
        "record --env CartPole-v1 --wrappers FrameStackObservation(stack_size=3) --policy random --seed 7 --out stacked"
    )
    episodes = load_demos("stacked")
    assert [episode.seed for episode in episodes] == list(range(7, 17))
    assert episodes[0].observations.shape[1:] == (3, 4)


def test_a_trained_run_as_the_policy(run):
    run("train dqn --env CartPole-v1 --steps 16 --run-dir run --eval-episodes 1")
    run("record --env CartPole-v1 --policy run --episodes 1 --out played")
    (episode,), policy = load_demos("played"), agent_client.load_policy("run")
    assert episode.actions.tolist() == [policy(observation) for observation in episode.observations[:-1]]
    with pytest.raises(InputError, match="was trained on"):
        run("record --env MountainCar-v0 --policy run --out other")


def test_a_person_plays_lane_with_the_games_own_keys(run, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    presses = iter([pygame.K_RIGHT, pygame.K_w, pygame.K_d, pygame.K_ESCAPE])
    show = pygame.surfarray.make_surface

    def press_at_each_frame(picture):
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=next(presses)))
        return show(picture)

    monkeypatch.setattr(pygame.surfarray, "make_surface", press_at_each_frame)
    run("record --env stepwire/Lane-v0 --env-args max_episode_steps=2 --policy human --fps 1000 --out mine")
    assert [episode.actions.tolist() for episode in load_demos("mine")] == [[1, 2]]
    assert minari.MinariDataset("mine/data").storage.metadata["algorithm_name"] == "human"


def test_sigterm_keeps_the_finished_episodes(server, tmp_path):
    command = f"-m agent_client record --env CartPole-v1 --policy random --episodes 100000 --server {server} --out"
    with subprocess.Popen([sys.executable, *command.split(), tmp_path], stderr=subprocess.PIPE, text=True) as process:
        assert any("Episode 2 of" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        rest = process.stderr.read()
    assert (process.returncode, "Traceback" in rest) == (1, False)
    assert len(load_demos(tmp_path)) == 2 + rest.count("Episode ")


def test_converting_keeps_that_there_were_no_rewards(run, tmp_path):
    (original,) = load_demos(write_obs(tmp_path / "match.obs", [1, 8, 10]))
    facts = json.loads(run("demos convert match.obs --env stepwire/Lane-v0 --out lane --json"))
    assert (facts["mean_return"], facts["action_counts"]) == (None, {"1": 1, "8": 1, "10": 1})
    (converted,) = load_demos("lane")
    np.testing.assert_equal(vars(converted) | {"source": ""}, vars(original) | {"source": ""})
    assert np.isnan(minari.MinariDataset("lane/data")[0].rewards).all()


def test_named_columns_reach_every_command_and_are_kept_with_a_run(run, tmp_path):
    (tmp_path / "log.csv").write_text("x,v,push,pay,try\n-0.5,0,2,-1,a\n-0.4,0.01,0,-1,a\n-0.3,0,1,-1,b\n")
    named = ["observation=x,v", "action=push", "reward=pay", "episode=try"]
    flags = f"--env MountainCar-v0 --demos-columns {' '.join(named)}"
    assert json.loads(run(f"demos info log.csv {flags} --json"))["mean_return"] == -1.5
    run(f"demos convert log.csv {flags} --out car")
    assert [episode.actions.tolist() for episode in load_demos("car")] == [[2, 0], [1]]
    short = "--steps 16 --eval-episodes 0 --pretrain-updates 1 --run-dir run"
    run(f"train dqn --demos log.csv --potential.demos log.csv {flags} {short}")
    assert json.loads((tmp_path / "run" / "settings.json").read_text())["settings"]["demos_columns"] == named


def test_info_describes_states_alone(run, tmp_path):
    write_chained(tmp_path / "states", np.zeros((5, 2)))
    assert "1 (1 of states alone, for --potential.demos)" in run("demos info states")


def test_a_converted_godot_recording_may_still_exceed_its_box(run, tmp_path):
    (tmp_path / "demo.json").write_text("[[[[0, 9], [0, 0]], [[1]]]]")
    run("demos convert demo.json --out godot")
    assert json.loads(run("demos info godot --env MountainCar-v0 --json"))["steps"] == 1


def test_a_guessed_end_is_warned_of_until_an_environment_settles_it(run, tmp_path, caplog):
    write_chained(tmp_path / "car", np.zeros((200, 2)), np.ones(200, int), -np.ones(200))
    assert json.loads(run("demos info car --env MountainCar-v0 --json"))["truncated"] == 1
    assert "--demos-end" not in caplog.text
    assert json.loads(run("demos info car --json"))["truncated"] == 0
    assert "--demos-end" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("record --env CartPole-v1 --policy expret --out new", "Did you mean expert"),
        ("record --env CartPole-v1 --episodes 0 --out new", "at least 1"),
        ("record --env CartPole-v1 --keys a=1 --out new", "for --policy human"),
        ("record --env FrozenLake-v1 --out new", "no scripted demonstrator"),
        ("record --out new", "--env"),
        ("record --env CartPole-v1 --out match.obs", "never overwritten"),
        ("demos convert match.obs --out .", "never overwritten"),
        ("demos convert match.obs --env CartPole-v1 --out new", r"shape \(4,\)"),
        ("demos info", "Name a file"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(run, tmp_path, line, message):
    write_obs(tmp_path / "match.obs", [1])
    with pytest.raises(InputError, match=message):
        run(line)
    assert [path.name for path in tmp_path.iterdir()] == ["match.obs"]
