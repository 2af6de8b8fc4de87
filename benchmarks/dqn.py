"""DQN with and without demonstrations, against a real server: the tables of benchmarks/README.md.

    python benchmarks/dqn.py [GAME or GAME/ARM ...] [--seeds 5 6 7 8 9] [--out DIR] [--picture FILE]

Finished runs are kept in the output folder and skipped. Each is `agent-client train dqn` with the defaults, but for
the arguments below. `--picture` draws the learning curves of docs/dqn.md.
"""

import argparse
import json
import math
import shutil
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from common import remembered, spread, table
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agent_client.agents.dqn.algorithm import Dqn
from agent_client.cli.training import parse_settings
from agent_client.demos import Game, load_demos, record, scripted_policy
from agent_client.shaping import NearestDemonstration
from agent_client.telemetry.charts import COLOURS, band
from agent_client.training.api import train
from agent_client.training.evaluation import evaluate, width_for
from agent_client.training.scoring import score_run
from env_service.common.local_server import LocalServer

EPISODES = 100
FRESH_SEED = 10_000  # Training draws its seeds from above 2²⁰. Run n's demonstrations have 10n to 10n + 9.
LEAD = 1.0  # By which a curve must beat the demonstrator, on the same episodes, to have passed it.

THOROUGH = "--layer-norm --train-freq 4 --batch-size 128 --target-every 30"
# For each arm: who plays its 10 demonstrations, and its flags.
ARMS = {
    "none": (None, ""),
    "replay": ("expert", ""),
    "advice": ("expert", "--demo-use advice"),
    "random": ("random", ""),
    "random-untested": ("random", "--demo-trial 0"),
    "both": ("expert", "--demo-use both"),
    "none-thorough": (None, THOROUGH),
    "replay-thorough": ("expert", THOROUGH),
}
MAIN_ARMS = ("none", "replay", "advice", "random")
THOROUGH_ARMS = ("none-thorough", "replay-thorough")


@dataclass(frozen=True)
class Task:
    env: str
    steps: int
    """With those of the demonstrations' trial."""
    arms: tuple[str, ...] = MAIN_ARMS
    every: int | None = None
    """Steps between the points of the curves of `none` and `replay`, if they race to pass the demonstrator."""
    longest: int = 0
    """A run in the race goes on until it has passed, or up to this."""


TASKS = {
    "car": Task("MountainCar-v0", 30_000, (*MAIN_ARMS, "random-untested", *THOROUGH_ARMS), every=2_000, longest=60_000),
    "lane": Task("stepwire/Lane-v0", 30_000, (*MAIN_ARMS, *THOROUGH_ARMS), every=4_000, longest=160_000),
    "lander": Task("LunarLander-v3", 30_000, (*MAIN_ARMS, "both", *THOROUGH_ARMS)),
    "acrobot": Task("Acrobot-v1", 20_000),
    "cartpole": Task("CartPole-v1", 20_000),
}


@dataclass(frozen=True)
class Bench:
    """Measures what the output folder lacks."""

    out: Path
    server: str
    seeds: list[int]

    def runs(self, name, arm):
        folders = {seed: self.out / name / f"{arm}-{seed}" for seed in self.seeds}
        return [
            remembered(folder.with_suffix(".json"), partial(self._train, name, arm, seed, folder))
            for seed, folder in folders.items()
        ]

    def nearest(self, name):
        """The scores of the nearest-demonstration policy, on each run's demonstrations."""
        paths = {seed: self.out / name / f"nearest-{seed}.json" for seed in self.seeds}
        return [remembered(path, partial(self._imitate, name, seed)) for seed, path in paths.items()]

    def references(self, name):
        """The mean returns of random play and of the demonstrator."""
        return remembered(self.out / name / "references.json", partial(self._references, name))

    def _settings(self, name, arm, seed, *more):
        env, (player, flags) = TASKS[name].env, ARMS[arm]
        demos = self.out / name / f"demos-{player}-{seed}"
        words = ["dqn", "--env", env, "--server", self.server, "--seed", str(seed), *flags.split(), *more]
        words += ["--batched"] * env.startswith("stepwire/") + ["--demos", str(demos)] * bool(player)
        settings, _ = parse_settings("train", words)
        if player and not demos.exists():
            unfinished = demos.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            with settings.make() as env:
                record(env, player, episodes=10, out=unfinished, seed=10 * seed)
            unfinished.rename(demos)
        return settings

    def _train(self, name, arm, seed, folder):
        shutil.rmtree(folder, ignore_errors=True)  # What an interrupted run left.
        task, result = TASKS[name], {"curve": [], "passed_at": math.inf}
        races = bool(task.every) and arm in ("none", "replay")
        goal = self.references(name)["demonstrator"] + LEAD
        every = 400  # The last policy is that of the last checkpoint within the task's steps.
        flags = f"--steps {max(task.steps, task.longest)} --eval-episodes 0 --checkpoint-every {every}"

        def watch(progress):
            if not progress.steps or progress.steps % every:
                return False
            result["trial"] = trial = json.loads((folder / "settings.json").read_text())["demo_trial"]
            steps = progress.steps + (trial["steps"] if trial else 0)
            if races and progress.steps % task.every == 0:
                result["curve"].append([steps, score := score_run(folder, EPISODES, FRESH_SEED)["mean_return"]])
                if score >= goal:
                    result["passed_at"] = min(steps, result["passed_at"])
            if steps <= task.steps < steps + every:
                result["mean_return"] = score_run(folder, EPISODES, FRESH_SEED)["mean_return"]
            return "mean_return" in result and (not races or math.isfinite(result["passed_at"]))

        train(self._settings(name, arm, seed, *flags.split(), "--run-dir", str(folder)), watch)
        return result

    def _imitate(self, name, seed):
        settings = self._settings(name, "replay", seed)
        game = game_of(settings)
        pairs = [(one.observations, one.actions) for one in load_demos(settings, game)]
        return {"mean_return": mean_return(settings, NearestDemonstration.fit(pairs, game.action_space.n))}

    def _references(self, name):
        settings = self._settings(name, "none", 0)
        rng, game = np.random.default_rng(0), game_of(settings)
        script = scripted_policy(game)  # These scripts keep no state.

        def demonstrator(states):
            return np.array([script(state) for state in states])

        return {
            "random": mean_return(settings, lambda states: rng.integers(game.action_space.n, size=len(states))),
            "demonstrator": mean_return(settings, demonstrator),
        }


def game_of(settings):
    with settings.make() as env:
        return Game.of(env)


def mean_return(settings, act):
    with closing(Dqn(settings).make_envs(width_for(EPISODES))) as envs:
        return float(evaluate(envs, lambda states, _: act(states), float, EPISODES, FRESH_SEED).scores.mean())


def summary(bench, name, arms):
    references = bench.references(name)
    rows = [[player, f"{references[player]:.1f}", "", ""] for player in ("random", "demonstrator")]
    rows.append(["nearest demonstration", spread(run["mean_return"] for run in bench.nearest(name)), "", ""])
    for arm in arms:
        runs = bench.runs(name, arm)
        passing = spread((run["passed_at"] for run in runs), ",.0f") if runs[0]["curve"] else ""
        kept = sum(run["trial"]["passed"] for run in runs) if runs[0]["trial"] else ""
        rows.append([f"DQN: {arm}", spread(run["mean_return"] for run in runs), passing, kept])
    task = TASKS[name]
    return table([task.env, f"Return at {task.steps:,}", "Steps to pass the demonstrator", "Trials passed"], rows)


def draw(bench, path):
    figure = Figure((9, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("car", "lane"), strict=True):
        for (arm, label), colour in zip({"replay": "10 demonstrations", "none": "none"}.items(), COLOURS, strict=False):
            curves = [run["curve"] for run in bench.runs(name, arm)]
            end = min(curve[-1][0] for curve in curves)  # Past it, the best runs would be missing.
            steps, (low, middle, high) = band([[point for point in curve if point[0] <= end] for curve in curves])
            axes.plot(steps, middle, color=colour, marker="o", markersize=3, label=label)
            axes.fill_between(steps, low, high, color=colour, alpha=0.16, linewidth=0)
        level = bench.references(name)["demonstrator"]
        axes.axhline(level, color="0.3", linestyle="dashed", linewidth=1, label="demonstrator")
        axes.set(title=TASKS[name].env, xlabel="environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("greedy return")
    figure.legend(*figure.axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", help=f"of {', '.join(TASKS)}; or one arm, as car/replay. Left out, all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[5, 6, 7, 8, 9], help="one run of each arm for each")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark-dqn"), help="where results are kept")
    parser.add_argument("--picture", type=Path, help="draw the races there")
    arguments = parser.parse_args()
    only = set(arguments.only or TASKS)
    if unknown := only - {*TASKS, *(f"{name}/{arm}" for name in TASKS for arm in TASKS[name].arms)}:
        parser.error(f"no such game or arm: {', '.join(sorted(unknown))}")
    with LocalServer() as server:
        bench = Bench(arguments.out, server.address, arguments.seeds)
        for name, task in TASKS.items():
            if arms := [arm for arm in task.arms if {name, f"{name}/{arm}"} & only]:
                print(summary(bench, name, arms), end="\n\n", flush=True)
        if arguments.picture:
            draw(bench, arguments.picture)
    seconds = sum(json.loads(path.read_text())["cpu_seconds"] for path in arguments.out.glob("*/*.json"))
    print(f"The results in {arguments.out} took {seconds / 60:.1f} CPU-minutes, not counting the server.")
