"""Runs the Python of README.md and docs/: each page's blocks in order, as one module, against a real server.

A page with Python needs a function under `@page`, which checks what its blocks leave behind. A new block is run unless
that function lists it, with a reason.
"""

import random
import re
import subprocess
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import check_env

import agent_client
from agent_client.agents.teaching.workers import load_worker
from agent_client.training.config import read_config
from env_service.wire.values import decode_value, encode_value
from tests.conftest import ROOT
from tests.support.runs import assert_resumes_exactly

MANUAL = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
ADDRESS = "localhost:50051"
MODULE = "manual_page"


class Page(NamedTuple):
    check: Callable
    shortened: dict[str, str]
    """Text to replace, so that the page runs in seconds."""
    left_out: dict[str, str]
    """Why a block is not run with the others, by some text that only it has."""


PAGES: dict[str, Page] = {}


def page(name, shortened=None, left_out=None):
    def register(check):
        PAGES[name] = Page(check, shortened or {}, left_out or {})
        return check

    return register


def blocks(name, language="py(?:thon)?"):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", MANUAL[name].read_text("utf-8"), re.DOTALL | re.MULTILINE)


@page("README.md")
def quick_start(ran):
    assert ran.observation.tobytes() == gymnasium.make("CartPole-v1").reset(seed=0)[0].tobytes()
    assert ran.envs.reset()[0].shape == (64, 4)


@page("serving.md")
def serving(ran):
    assert ran.env.reset(seed=5)[0].tobytes() == ran.envs.reset(seed=0)[0][5].tobytes()


@page(
    "trainers.md",
    shortened={"50_000": "64", 'device="cpu"': 'n_steps=8, device="cpu"', "port=9465, ": "port=0, "},
    left_out=dict.fromkeys(["ray.init", "GymWrapper", "agent_client.tianshou"], "`make frameworks` runs its example."),
)
def trainers(ran):
    assert (ran.model.num_timesteps, ran.envs.stats.round_trips) == (64, 9)
    assert ran.env.reset(seed=0)[0].tobytes() == gymnasium.make("CartPole-v1").reset(seed=0)[0].tobytes()
    assert len(ran.vector.reset()[0]) == 16
    ran.metrics.publish()
    (loss,) = next(each for each in ran.metrics.registry.collect() if each.name == "stepwire_client_loss").samples
    assert (loss.labels["run"], loss.value) == ("my-ppo", 0.25)


@page("recovery.md")
def recovery(ran):
    assert ran.other.step(0)[0].tobytes() == ran.env.step(0)[0].tobytes()

    first, second = (SimpleNamespace(level=seed, board=[seed], dice=random.Random(seed)) for seed in (1, 2))
    ran.load_state(second, decode_value(encode_value(ran.save_state(first))))
    assert ran.save_state(second) == ran.save_state(first)


@page("multi-agent.md", left_out={"sys.argv": "Two copies must run at once, as they do in a test of their own."})
def several_agents(ran):
    assert len(ran.game.reset(seed=0)[0]) == 3
    assert ran.board.possible_agents == ["player_0", "player_1"]
    assert ran.worlds.reset(seed=0)[0]["defender"].shape == (1024, 8)


@page("games.md")
def games(ran):
    assert ran.envs.reset(seed=0)[0].shape == (1024, *ran.env.observation_space.shape)
    assert ran.table.reset(seed=0)[0]["agent_0"].shape == (14,)


@page("training.md", shortened={"steps=50_000": "steps=1_200"})
def training(ran):
    assert ran.policy(ran.observation) in ran.env.action_space
    assert ran.reward == 1


@page(
    "runs.md",
    shortened={"steps=20_000": "steps=16, eval_episodes=1"},
    left_out=dict.fromkeys(["import wandb", "import mlflow"], "Its library is no dependency of ours."),
)
def runs(ran):
    assert ran.printed.splitlines()[-1] == f"16 {ran.results[1].evaluation_return}"
    assert (ran.folder / "runs/seeds/report.html").exists()


@page("networks.md", shortened={"steps=20_000": "steps=1_200, eval_episodes=0"})
def networks(ran):
    assert (ran.actions.shape, ran.actions[0]) == ((8,), ran.action)


@page("demonstrations.md")
def demonstrations(ran):
    assert "101 -101.0 True" in ran.printed
    assert [each.actions.tolist() for each in ran.load_demos("demos/from-arrays")] == [[2, 0]]


@page("shaping.md")
def shaping(ran):
    assert ran.printed.startswith("[(0, 1)")
    assert ran.potentials.shape == ran.suppliers.shape == (2, 3)
    ran.shaped.reset(seed=0)
    assert ran.shaped.step(0)[4]["raw_reward"] == -1


@page("naf.md")
def imagination(ran):
    assert ran.next_states == pytest.approx(ran.starts + 1, abs=1e-3)


@page("teaching.md")
def teaching(ran):
    assert isinstance(load_worker(f"{MODULE}:MyWorker", Discrete(2), Discrete(2)), ran.MyWorker)


@page("architecture.md")
def a_new_game(ran):
    check_env(ran.WalkEnv(render_mode="rgb_array"), skip_close_check=True)
    assert np.array_equal(ran.WalkVectorEnv(3).reset(seed=0)[0][2], ran.WalkEnv().reset(seed=2)[0])


@page("algorithms.md")
def new_algorithms(ran):
    assert ran.progress.evaluation_return == 1
    on_policy = ran.LambdaSettings(env=ran.lake.env, env_args=ran.lake.env_args, steps=8000, rollout_steps=20)
    assert_resumes_exactly(on_policy, ran.folder, stop=200)
    assert agent_client.resume(ran.folder / "whole").evaluation_return == 1


def test_every_page_with_python_is_checked():
    assert {name for name in MANUAL if blocks(name)} == PAGES.keys()


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("name", sorted(PAGES))
def test_the_python_on_a_page_runs(name, server, tmp_path, monkeypatch, capsys, fresh_ids, own_algorithms):
    check, shortened, left_out = PAGES[name]
    chosen = blocks(name)
    for text in left_out:
        (block,) = (block for block in chosen if text in block)
        chosen.remove(block)
    code = "\n".join(chosen).replace(ADDRESS, server)
    for slow, quick in shortened.items():
        assert slow in code
        code = code.replace(slow, quick)

    module = ModuleType(MODULE)
    monkeypatch.setitem(sys.modules, MODULE, module)
    monkeypatch.setenv("STEPWIRE_SERVER", server)
    monkeypatch.chdir(tmp_path)
    try:
        exec(compile(code, f"the Python of {name}", "exec"), vars(module))
        printed = capsys.readouterr().out
        check(SimpleNamespace(**vars(module), printed=printed, folder=tmp_path))
    finally:
        for value in vars(module).values():
            if hasattr(value, "close") and not isinstance(value, type):
                value.close()


def test_two_copies_of_the_shared_world_example_play_each_other(server):
    (code,) = (block.replace(ADDRESS, server) for block in blocks("multi-agent.md") if "sys.argv" in block)
    command = [sys.executable, "-c", code + "print(len(observation), truncated)"]
    with subprocess.Popen([*command, "defender"], stdout=subprocess.PIPE, text=True) as defender:
        try:
            assert subprocess.check_output([*command, "attacker"], text=True, timeout=120) == "19 True\n"
            assert defender.communicate(timeout=60)[0] == "8 True\n"
        finally:
            defender.kill()


def test_the_settings_file_for_atari_is_read_and_makes_stacked_frames(server, tmp_path, monkeypatch):
    (text,) = blocks("training.md", "toml")
    (tmp_path / "pong.toml").write_text(text)
    monkeypatch.setenv("STEPWIRE_SERVER", server)
    with read_config(tmp_path / "pong.toml", agent_client.DqnSettings).make() as env:
        assert env.observation_space.shape == (4, 84, 84)
