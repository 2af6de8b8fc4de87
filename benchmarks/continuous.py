"""DDPG and NAF against a real server: the tables of benchmarks/README.md and docs/naf.md.

    python benchmarks/continuous.py [TASK or TASK/ARM ...] [--seeds N] [--out DIR]

Finished runs are kept in the output folder and skipped. Each is `agent-client train` with the arguments below.
"""

import argparse
import math
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import remembered, spread, table

from agent_client.cli.training import parse_settings
from agent_client.demos import play, record
from agent_client.env_settings import EnvSettings
from agent_client.training.api import train
from agent_client.training.scoring import score_run

EPISODES = 100
FRESH_SEED = 10_000  # Training draws its seeds from above 2²⁰, and the demonstrations have 0 to 9.
# Both were fixed before any agent was trained. Reach's is a quarter more cost than the best possible.
REACH_THRESHOLD, PENDULUM_THRESHOLD = -37.0, -200.0


@dataclass(frozen=True)
class Task:
    game: EnvSettings
    shared: str
    arms: dict[str, str]
    threshold: float | None = None
    """If set, a run ends at the first evaluation that reaches it, and the steps so far are its result."""


DEMO_ARMS = {
    "both": "ddpg --demos DEMOS",
    "ddpgfd": "ddpg --demos DEMOS --demo-use replay",
    "pretraining": "ddpg --demos DEMOS --demo-use pretrain",
    "no-demos": "ddpg --prioritised",
    "clone": "ddpg --demos DEMOS --demo-use pretrain --critic-updates 0 --steps 1",
}
IMAGINATION_ARMS = {
    "imagination": "naf --imagination.steps 3000",
    "same-updates": "naf --updates-per-step 10",
    "usual-updates": "naf",
}
TASKS = {
    "car": Task(EnvSettings(env="MountainCarContinuous-v0"), "--steps 10000", DEMO_ARMS),
    "sparse": Task(
        EnvSettings(env="stepwire/Reach-v0", env_args=("reward=sparse",)),
        "--steps 6000 --gamma 0.95 --noise-scale 0.15 --margin 0.1 --learning-starts 500",
        {**DEMO_ARMS, "random-demos": "ddpg --demos RANDOM --prioritised"},
    ),
    "pendulum": Task(EnvSettings(env="Pendulum-v1"), "--steps 10000", {"ddpg": "ddpg", "naf": "naf --steps 6000"}),
    "dense": Task(
        EnvSettings(env="stepwire/Reach-v0"),
        "--steps 1500 --num-envs 1 --learning-starts 200 --gamma 0.9 --lr 0.001 --batch-size 64 --updates-per-step 5 "
        "--eval-every 50",
        {
            "linear": "naf --imagination.steps 1500 --dynamics.model linear --imagination.updates 5 "
            "--imagination.every 2 --imagination.rollouts 20 --imagination.length 50 --imagination.replay-size 50000",
            "usual-updates": "naf",
            "same-updates": "naf --updates-per-step 30 --steps 900",
        },
        REACH_THRESHOLD,
    ),
    "swing-up": Task(
        EnvSettings(env="Pendulum-v1"),
        "--steps 3000 --learning-starts 48 --eval-every 48",
        {
            **IMAGINATION_ARMS,
            "linear": f"{IMAGINATION_ARMS['imagination']} --dynamics.model linear",
            "poor-ensemble": f"{IMAGINATION_ARMS['imagination']} --dynamics.hidden 3",
            "ddpg-imagination": "ddpg --updates-per-step 1 --imagination.steps 3000",
            "ddpg-same-updates": "ddpg --updates-per-step 10",
        },
        PENDULUM_THRESHOLD,
    ),
    "reacher": Task(EnvSettings(env="Reacher-v5"), "--steps 3000 --learning-starts 200 --gamma 0.9", IMAGINATION_ARMS),
}


def measure(task: Task, arm: str, seed: int, folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)  # What an interrupted run left.
    player = "random" if "RANDOM" in task.arms[arm] else "expert"
    demos = folder.with_name(f"demos-{player}")
    name, *own = (str(demos) if word in ("DEMOS", "RANDOM") else word for word in task.arms[arm].split())
    game = ["--env", task.game.env, *(["--env-args", *task.game.env_args] if task.game.env_args else [])]
    judging = ["--eval-episodes", str(EPISODES if task.threshold else 0)]
    arguments = [name, *game, *judging, *task.shared.split(), *own, "--seed", str(seed), "--run-dir", str(folder)]
    settings, _ = parse_settings("train", arguments)
    if settings.demos and not demos.exists():
        with task.game.make() as env:
            record(env, player, episodes=10, out=demos, seed=0)
    if task.threshold is None:
        train(settings)
        return score_run(folder, EPISODES, FRESH_SEED)
    progress = train(settings, lambda now: (now.evaluation_return or -math.inf) >= task.threshold)
    reached = progress.evaluation_return >= task.threshold
    return {"steps": progress.steps if reached else math.inf, "updates": progress.updates, "best": progress.best_return}


def demonstrator(task: Task) -> dict[str, Any]:
    with task.game.make() as env:
        episodes = play(env, "expert", episodes=EPISODES, seed=FRESH_SEED)
        played = [(one.total_reward, one.terminated, len(one)) for one in episodes]
    return dict(zip(("mean_return", "terminated_share", "mean_length"), np.mean(played, axis=0), strict=True))


def best_reach_return() -> float:
    """From the middle of the start. Position is linear in the pushes, so this is least squares within bounds."""
    t = np.arange(100)
    effect = 0.1 * np.tril(0.2 * 0.75 ** (t[:, None] - t)).cumsum(axis=0)  # [position after step, push at step]
    way, pushes, rate = np.array([1.6, 0.9]), np.zeros((100, 2)), 1 / (np.linalg.norm(effect, 2) ** 2 + 0.1)
    for _ in range(5000):
        pushes = (pushes - rate * (effect.T @ (effect @ pushes - way) + 0.1 * pushes)).clip(-1, 1)
    return -float(np.square(effect @ pushes - way).sum() + 0.1 * np.square(pushes).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", help=f"of {', '.join(TASKS)}; or one arm, as car/both")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/continuous"))
    options = parser.parse_args()
    if unknown := set(options.only) - {*TASKS, *(f"{name}/{arm}" for name in TASKS for arm in TASKS[name].arms)}:
        parser.error(f"no such task or arm: {', '.join(sorted(unknown))}")
    for name, task in TASKS.items():
        out, results = options.out / name, {}
        for arm in task.arms:
            if not options.only or {name, f"{name}/{arm}"} & set(options.only):
                results[arm] = [
                    remembered(
                        out / f"{arm}-{seed}.json",
                        partial(measure, task, arm, seed, out / f"{arm}-{seed}"),
                    )
                    for seed in range(options.seeds)
                ]
        if results.keys() & DEMO_ARMS.keys():
            results["demonstrator"] = [remembered(out / "demonstrator.json", partial(demonstrator, task))]
        if results:
            styles = {"mean_return": ".1f", "terminated_share": ".0%", "mean_length": ".1f"}
            if task.threshold:
                styles = {"steps": ",.0f", "updates": ",.0f", "best": ".1f"}
                best = f", and the best possible return {best_reach_return():.1f}" if name == "dense" else ""
                print(f"\nThe threshold is {task.threshold}{best}.")
            styles["cpu_seconds"] = ".0f"
            rows = [
                [arm, *(spread((run[key] for run in runs), style) for key, style in styles.items())]
                for arm, runs in results.items()
            ]
            print(f"\n{table([name, *styles], rows)}", flush=True)


if __name__ == "__main__":
    main()
