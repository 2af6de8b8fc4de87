"""The figures of docs/hmat.md and docs/lectr.md: how fast fresh students learn under each kind of advice.

python benchmarks/teaching.py box|warm|plain|corridor|two-boxes [--seeds S ...] [--out DIR]

For each seed, experts and teachers are trained from nothing. Then every arm gets the same fresh students, game seeds,
steps and updates, with its teacher frozen. Finished runs are kept in --out, and skipped.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import remembered, table
from scipy import stats

from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.lectr.settings import LectrSettings
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import train_or_resume
from agent_client.training.config import read_config
from env_service.wire.local_server import LocalServer

EXAMPLES = Path(__file__).parent.parent / "examples"
BOX_PUSH, CORRIDOR = "stepwire/BoxPush-v0", "stepwire/Corridor-v0"
FRESH = 1_000  # Added to a teacher's seed, for students that it has never met.
NONE = "None"
MEASURES = ("unadvised_return", "return", "advice_ratio", "teacher_reward")


@dataclass
class Bench:
    out: Path
    server: str
    cpu_seconds: float = 0.0

    def train(self, name, settings):
        """The run's folder, and its last session's measures: (teams, rounds)."""
        folder = self.out / f"{name}-{settings.seed}"

        def run():
            train_or_resume(replace(settings, server=self.server, run_dir=folder, eval_episodes=0))
            last = read_history(folder).of_kind("episode")[-settings.rounds * settings.num_envs :]
            return {
                key: np.reshape([line[key] for line in last], (-1, settings.num_envs)).T.tolist() for key in MEASURES
            }

        result = remembered(folder.with_suffix(".json"), run)
        self.cpu_seconds += result["cpu_seconds"]
        return folder, result

    def with_experts(self, name, settings):
        return replace(settings, expert_run=self.train(f"{name}-experts", replace(settings, advice="none", steps=1))[0])

    def teacher(self, name, settings, **changes):
        """The settings of an arm in which the teacher that these train is frozen."""
        return {"teacher_run": self.train(f"{name}-teacher", replace(settings, **changes))[0]}

    def teach(self, name, settings, teams, episode_steps, arms):
        """One session of fresh students for each arm."""
        session = replace(
            settings, seed=settings.seed + FRESH, num_envs=teams, steps=teams * settings.rounds * episode_steps
        )
        return {
            arm: self.train(f"{name}-{''.join(filter(str.isalnum, arm.lower()))}", replace(session, **changes))[1]
            for arm, changes in arms.items()
        }


def shuffled(settings):
    return replace(settings, teacher=replace(settings.teacher, shuffle_rewards=True))


def one_box(bench, seed):
    return bench.with_experts("box", HmatSettings(env=BOX_PUSH, seed=seed))


def teach_one_box(bench, settings, arms):
    return bench.teach("box", replace(settings, judged_episodes=8), 10, 50, arms)


def box(bench, seed):
    settings = one_box(bench, seed)
    arms = {
        NONE: {"advice": "none"},
        "Random": {"advice": "random"},
        "Shuffled rewards": bench.teacher("box-shuffled", shuffled(settings)),
        "Expert": {"advice": "expert"},
        "Learned": bench.teacher("box", settings),
    }
    return teach_one_box(bench, settings, arms)


def warm(bench, seed):
    """A teacher that imitates g* throughout its first session, and the same one after two more of TD3."""
    settings = one_box(bench, seed)
    session = settings.num_envs * settings.rounds * 50
    warmed = replace(settings, imitation_updates=settings.rounds * settings.teacher.updates)
    arms = {
        NONE: {"advice": "none"},
        "Warm start alone": bench.teacher("box-start", warmed, steps=session),
        "Warm start, then learned": bench.teacher("box-warm", warmed, steps=3 * session),
    }
    return teach_one_box(bench, settings, arms)


def plain(bench, seed):
    """Students for whom advice is only off-policy data."""
    arms = {
        NONE: {"advice": "none"},
        "Random, not imitated": {"advice": "random", "student_imitation": 0.0},
        "Expert, not imitated": {"advice": "expert", "student_imitation": 0.0},
    }
    return teach_one_box(bench, one_box(bench, seed), arms)


def corridor(bench, seed):
    settings = bench.with_experts(
        "corridor", replace(read_config(EXAMPLES / "corridor.toml", LectrSettings), seed=seed)
    )
    learned = bench.teacher("corridor", settings)  # The fixed arms take its thresholds, to report the value gain.
    arms = {
        NONE: {"advice": "none"},
        "Random": {**learned, "advice": "random"},
        "Copy the expert": {**learned, "advice": "expert"},
        "Shuffled rewards": bench.teacher("corridor-shuffled", shuffled(settings)),
        "Script": {**learned, "advice": "scripted"},
        "Learned with task reward": bench.teacher("corridor-task", settings, task_reward_weight=10.0),
        "Learned": learned,
    }
    return bench.teach("corridor", settings, 128, 30, arms)


def two_boxes(bench, seed):
    settings = bench.with_experts("two", replace(read_config(EXAMPLES / "two_boxes.toml", LectrSettings), seed=seed))
    return bench.teach("two", settings, 10, 100, {NONE: {"advice": "none"}, "Learned": bench.teacher("two", settings)})


def interval(values):
    """The mean, and its 95% interval by Student's t."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return number(np.mean(values)) + f" ± {half:.2f}"


def number(value):
    return f"{value:.2f}".replace("-", "−")


def rounds_to_reach(curve, level):
    """The rounds after which the mean of the last three evaluations is at least `level`, and stays so."""
    means = np.convolve(curve, np.ones(3) / 3, "valid")
    below = np.flatnonzero(means < level - 1e-9)
    first = below[-1] + 1 if len(below) else 0
    return first + 2 if first < len(means) else "never"


def report(by_seed):
    """Leads are paired, student by student."""
    arms = {
        arm: {key: np.concatenate([found[arm][key] for found in by_seed]) for key in MEASURES} for arm in by_seed[0]
    }
    curves = {arm: measures["unadvised_return"] for arm, measures in arms.items()}
    tried = [arm for arm in arms if "learned" in arm.lower() or arm.startswith("Expert")]
    final = curves[NONE][:, -3:].mean()
    rows = [
        [
            arm,
            interval(curve.mean(axis=1)),
            *("" if one == arm else interval((curves[one] - curve).mean(axis=1)) for one in tried),
            number(curve[:, -3:].mean()),
            rounds_to_reach(curve.mean(axis=0), final),
            *(number(arms[arm][key].mean()) for key in MEASURES[1:]),
        ]
        for arm, curve in curves.items()
    ]
    header = ["Advice", "Area", *(f"Lead of {one}" for one in tried), "Final", "Rounds to the unadvised final"]
    print(table([*header, "Return with advice", "Advice rate", "Teacher's reward"], rows), end="\n\n")
    blocks = np.array_split(np.arange(curves[NONE].shape[1]), 6 if curves[NONE].shape[1] % 6 == 0 else 4)
    rows = [[arm, *(interval(curve[:, block].mean(axis=1)) for block in blocks)] for arm, curve in curves.items()]
    print(table(["Rounds", *(f"{block[0]}–{block[-1]}" for block in blocks)], rows))


def main():
    parts = {part.__name__.replace("_", "-"): part for part in (box, warm, plain, corridor, two_boxes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/teaching"))
    arguments = parser.parse_args()
    with LocalServer("--allow", BOX_PUSH, CORRIDOR) as server:
        bench = Bench(arguments.out.resolve(), server.address)
        report([parts[arguments.part](bench, seed) for seed in arguments.seeds])
    print(f"\n{bench.cpu_seconds / 60:.1f} CPU-minutes in the client")


if __name__ == "__main__":
    main()
