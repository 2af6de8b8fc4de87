"""Our learners beside Stable-Baselines3's, with the same steps, the same network and the same evaluation.

    python benchmarks/baselines.py returns [ROW ...] [--sides ours sb3] [--seeds 0 1 2] [--out DIR]
    python benchmarks/baselines.py speed [ROW ...] [--repeats N]

`returns` keeps finished runs in the output folder, and skips them. `speed` takes turns between the sides in short runs,
and needs a quiet machine. Stable-Baselines3 steps its environments in its own process. We step ours on a server on
the same machine. Both have one torch thread. The tables are in benchmarks/README.md.
"""

import argparse
import pkgutil
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from common import remembered, spread, table
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import agent_client
from agent_client.cli.training import parse_settings
from env_service.common.local_server import LocalServer

EPISODES = 100
FRESH_SEED = 10_000  # No run trains on these seeds.
MAX_EPISODE_STEPS = 27_000
MINATAR = "minatar.gym:register_envs"


@dataclass(frozen=True, kw_only=True)
class Row:
    env: str
    steps: int
    ours: str
    """What follows `agent-client train`."""
    sb3: Callable
    """Makes the model from `env` and `seed`."""
    sb3_envs: int = 1
    timed: tuple[int, int]
    """The steps between which `speed` measures. Both sides must have just finished learning at each."""
    imports: tuple[str, ...] = ()
    """MODULE:FUNCTION that registers the environment."""


class SmallCnn(BaseFeaturesExtractor):
    """MinAtar's usual network, which is also what our encoder and `--hidden 128` build."""

    def __init__(self, space):
        super().__init__(space, 128)
        height, width, channels = space.shape
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 16, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * (height - 2) * (width - 2), 128),
            nn.ReLU(),
        )

    def forward(self, observations):
        return self.layers(observations.permute(0, 3, 1, 2))


def small_cnn():
    return {"features_extractor_class": SmallCnn, "net_arch": []}


LANDER_PPO = partial(sb3.PPO, "MlpPolicy", n_epochs=4, gamma=0.999, gae_lambda=0.98, ent_coef=0.01)
LANDER = Row(
    env="LunarLander-v3",
    steps=30 * 16_384,
    ours="ppo --num-envs 64 --rollout-steps 64 --epochs 4 --gamma 0.999 --gae-lambda 0.98",
    sb3=partial(LANDER_PPO, n_steps=1024, batch_size=64),  # The settings of RL Baselines3 Zoo.
    sb3_envs=16,
    timed=(16_384, 2 * 16_384),
)

ROWS = {
    "ppo-lander": LANDER,
    "ppo-lander-alike": replace(  # Stable-Baselines3 has our settings.
        LANDER, sb3=partial(LANDER_PPO, n_steps=64, batch_size=256, learning_rate=1e-3), sb3_envs=64
    ),
    "ppo-breakout": Row(
        env="MinAtar/Breakout-v1",
        imports=(MINATAR,),
        steps=240 * 2_048,
        ours="ppo --num-envs 64 --rollout-steps 32 --hidden 128 --lr 0.001",
        sb3=partial(
            sb3.PPO,
            "CnnPolicy",
            learning_rate=1e-3,
            n_steps=32,
            batch_size=256,
            n_epochs=4,
            ent_coef=0.01,
            policy_kwargs=small_cnn(),
        ),
        sb3_envs=64,
        timed=(2_048, 8 * 2_048),
    ),
    "dqn-breakout": Row(
        env="MinAtar/Breakout-v1",
        imports=(MINATAR,),
        steps=500_000,
        ours=(  # The other side's settings, with 3-step targets.
            "dqn --hidden 128 --lr 0.0005 --replay-size 100000 --learning-starts 5000 --batch-size 128 --train-freq 4 "
            "--target-every 250 --epsilon-steps 100000 --epsilon-end 0.01 --epsilon-hold 1 --value-scale 1 --n-step 3"
        ),
        sb3=partial(
            sb3.DQN,
            "CnnPolicy",
            learning_rate=5e-4,
            buffer_size=100_000,
            learning_starts=5_000,
            batch_size=128,
            train_freq=1,  # Steps of all 4 environments.
            target_update_interval=1_000,
            exploration_fraction=0.2,
            exploration_final_eps=0.01,
            policy_kwargs=small_cnn(),
        ),
        sb3_envs=4,
        timed=(5_120, 7_168),
    ),
}


def train_ours(row, seed, folder, watch=lambda steps: False):
    """Returns the greedy policy. `watch` is called with the count of steps before each step, and may stop the run."""
    shutil.rmtree(folder, ignore_errors=True)  # What an interrupted run left.
    words = [*row.ours.split(), "--env", row.env, "--steps", str(row.steps), "--seed", str(seed)]
    settings, _ = parse_settings("train", [*words, "--run-dir", str(folder), "--eval-episodes", "0"])
    with LocalServer(*(["--import", *row.imports] if row.imports else [])) as server:
        agent_client.train(replace(settings, server=server.address), lambda progress: watch(progress.steps))
    return agent_client.load_policy(folder)


def train_sb3(row, seed, folder, watch=lambda steps: False):
    with closing(make_vec_env(partial(gymnasium.make, row.env), row.sb3_envs, seed=100 * seed)) as envs:
        model = row.sb3(env=envs, seed=100 * seed, device="cpu")  # Environment i gets seed + i.
        model.learn(row.steps, lambda *_: not watch(model.num_timesteps - row.sb3_envs))
    return lambda observations: model.predict(observations, deterministic=True)[0]


SIDES = {"ours": train_ours, "sb3": train_sb3}


def mean_return(env, policy, episodes=EPISODES):
    """Of greedy episodes in local environments, so that neither side's own code judges it."""
    with closing(gymnasium.make_vec(env, episodes, vectorization_mode="sync")) as envs:
        observations, _ = envs.reset(seed=FRESH_SEED)
        returns, playing = np.zeros(episodes), np.ones(episodes, bool)
        for _ in range(MAX_EPISODE_STEPS):
            observations, rewards, terminated, truncated, _ = envs.step(policy(observations))
            returns += rewards * playing
            playing &= ~(terminated | truncated)
            if not playing.any():
                break
    return float(returns.mean())


def score(row, side, seed, folder):
    return {"mean_return": mean_return(row.env, SIDES[side](row, seed, folder))}


def steps_a_second(row, side, seed):
    """By the clock, with learning, and without starting up."""
    (start, end), times = row.timed, {}

    def watch(steps):
        times[steps] = time.perf_counter()
        return steps >= end

    with tempfile.TemporaryDirectory() as folder:
        SIDES[side](row, seed, Path(folder, "run"), watch)
    return (end - start) / (times[end] - times[start])


def returns(arguments):
    lines = []
    for name in arguments.rows:
        row, scores = ROWS[name], {side: [] for side in arguments.sides}
        for seed in arguments.seeds:
            for side in arguments.sides:
                folder = arguments.out / name / f"{side}-{row.steps}-{seed}"
                result = remembered(folder.with_suffix(".json"), partial(score, row, side, seed, folder))
                scores[side].append(result["mean_return"])
        lines.append([name, f"{row.steps:,}", *map(spread, scores.values())])
    return table(["Row", "Steps", *arguments.sides], lines)


def speed(arguments):
    lines = []
    for name in arguments.rows:
        pairs = [[steps_a_second(ROWS[name], side, seed) for side in SIDES] for seed in range(arguments.repeats)]
        ours, theirs = zip(*pairs, strict=True)
        lines.append([name, spread(ours, ",.0f"), spread(theirs, ",.0f"), f"{median(ours) / median(theirs):.2f}"])
    return table(["Row", *SIDES, "Ratio"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["returns", "speed"])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; left out, all")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES), help="whose returns to measure")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="one run of each side for each")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each side")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark-baselines"), help="where results are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row called {', '.join(sorted(unknown))}")
    arguments.rows = arguments.rows or list(ROWS)
    for register in {each for name in arguments.rows for each in ROWS[name].imports}:
        pkgutil.resolve_name(register)()
    torch.set_num_threads(1)
    print({"returns": returns, "speed": speed}[arguments.part](arguments))
