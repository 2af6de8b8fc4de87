"""The figures of docs/hmat.md and docs/lectr.md: how fast fresh students learn under each kind of advice.

python benchmarks/teaching.py box|area|paper|plain|corridor|two-boxes [--seeds S ...] [--out DIR]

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
from agent_client.training.checkpoint import read_checkpoint, write_checkpoint
from agent_client.training.config import read_config
from env_service.common.local_server import LocalServer

EXAMPLES = Path(__file__).parent.parent / "examples"
BOX_PUSH, CORRIDOR = "stepwire/BoxPush-v0", "stepwire/Corridor-v0"
LEFT_BOX_X = 4  # In an observation of BoxPush.
FRESH = 1_000  # Added to a teacher's seed, for students that it has never met.
GENERATIONS = 20
CORRIDOR_STUDENTS = 128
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


def one_box(bench, seed, **changes):
    return replace(bench.with_experts("box", HmatSettings(env=BOX_PUSH, seed=seed)), **changes)


def teach_one_box(bench, settings, arms, name="box"):
    return bench.teach(name, replace(settings, judged_episodes=8), 32, 50, arms)


def box(bench, seed):
    settings = one_box(bench, seed)
    arms = {
        NONE: {"advice": "none"},
        "Random": {"advice": "random"},
        "Constant": {"advice": "constant"},
        "Shuffled rewards": bench.teacher("box-shuffled", shuffled(settings)),
        "Expert": {"advice": "expert"},
        "Learned": bench.teacher("box", settings),
    }
    return teach_one_box(bench, settings, arms)


def area(bench, seed):
    """Teachers that are paid for how well their students learn. A session has 240 decisions."""
    settings, budget = one_box(bench, seed), {"budget": 80}

    def searched(name, **changes):
        changes["teacher_reward"] = "area"
        return changes | bench.teacher(name, settings, steps=GENERATIONS * 32 * 24 * 50, **changes)

    arms = {
        "Expert": {"advice": "expert"},
        "Expert, a third at random": {"advice": "expert", "advice_share": 1 / 3, **budget},
        "Expert, the first third": {"advice": "expert", **budget},
        "Learned by area": searched("box-area"),
        "Learned by area, a third": searched("box-budget", **budget),
    }
    return teach_one_box(bench, settings, arms)


def paper(bench, seed):
    """The paper's rewards. Their students also learn from the temporary ones' episodes, whatever the advice."""
    settings = one_box(bench, seed, teacher_reward="gain")
    arms = {
        NONE: {"advice": "none"},
        "Constant": {"advice": "constant"},
        "Learned by gain": bench.teacher("box-gain", settings),
        "Learned by return": bench.teacher("box-return", settings, teacher_reward="return"),
    }
    return teach_one_box(bench, settings, arms, "paper")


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
    own = replace(settings.teacher, lr=3e-3, actor_lr=1e-3, updates=30, logit_penalty=1e-3)  # Chosen for this reward.
    by_threshold = {"teacher_reward": "threshold", "student_imitation": 0.0, "teacher": own}
    arms = {
        NONE: {"advice": "none"},
        "Random": {"advice": "random"},
        "Copy the expert": {"advice": "expert"},
        "Shuffled rewards": bench.teacher("corridor-shuffled", shuffled(settings)),
        "Script": {"advice": "scripted"},
        "The paper's reward, not imitated": by_threshold
        | bench.teacher("corridor-threshold", settings, **by_threshold),
        "Learned": bench.teacher("corridor", settings),
    }
    return bench.teach("corridor", settings, CORRIDOR_STUDENTS, 30, arms)


def two_boxes(bench, seed):
    settings = bench.with_experts("two", replace(read_config(EXAMPLES / "two_boxes.toml", LectrSettings), seed=seed))
    learned = bench.teacher("two", settings)
    arms = {
        NONE: {"advice": "none"},
        "Random": {"advice": "random"},
        "The teammate's policy": {"advice": "expert"},
        "Untrained": with_gate(learned["teacher_run"], "untrained", 0.0),
        "A scripted switch": with_gate(learned["teacher_run"], "switch", 1.0),
        "Learned": learned,
    }
    return bench.teach("two", settings, 16, 100, arms)


def with_gate(run, name, strength):
    """A copy of `run` whose advisers take the left box to x = −0.7, and then the right. Strength 0 gives W = 0."""
    state, folder = read_checkpoint(run / "checkpoint.safetensors"), run.with_name(f"{run.name}-{name}")
    weights = state["policy"]["teacher"]["weights"].zero_()
    weights[LEFT_BOX_X, -2], weights[-1, -2] = -strength, -0.7 * strength  # The score of the first lesson, frozen=left.
    folder.mkdir(exist_ok=True)
    write_checkpoint(folder / "checkpoint.safetensors", state)
    return {"teacher_run": folder}


def interval(values):
    """The mean, and its 95% interval by Student's t."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return number(np.mean(values)) + f" ± {half:.2f}"


def number(value):
    return f"{value:.2f}".replace("-", "−")


def report(by_seed):
    """Intervals are across seeds, or across students if there is one seed. Leads are paired in the same way."""

    def units(arm, key):
        measured = np.array([found[arm][key] for found in by_seed])
        return measured.mean(axis=1) if len(by_seed) > 1 else measured[0]

    curves = {arm: units(arm, "unadvised_return") for arm in by_seed[0]}
    leaders = [arm for arm in curves if arm.startswith("Learned")] or list(curves)[-1:]
    rows = [
        [
            arm,
            interval(curve.mean(axis=1)),
            *("" if one == arm else interval((curves[one] - curve).mean(axis=1)) for one in leaders),
            number(curve[:, -3:].mean()),
            *(number(units(arm, key).mean()) for key in MEASURES[1:]),
        ]
        for arm, curve in curves.items()
    ]
    header = ["Advice", "Area", *(f"Lead of {one}" for one in leaders), "Final"]
    print(table([*header, "Return with advice", "Advice rate", "Teacher's reward"], rows), end="\n\n")
    blocks = np.array_split(np.arange(curves[leaders[0]].shape[1]), 6)
    rows = [
        [arm, *(f"{number(curve[:, b].mean())}; {units(arm, 'advice_ratio')[:, b].mean():.2f}" for b in blocks)]
        for arm, curve in curves.items()
    ]
    print(table(["Return; advice rate, in rounds", *(f"{block[0]}–{block[-1]}" for block in blocks)], rows))


def main():
    parts = {part.__name__.replace("_", "-"): part for part in (box, area, paper, plain, corridor, two_boxes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/teaching"))
    arguments = parser.parse_args()
    with LocalServer("--allow", BOX_PUSH, CORRIDOR) as server:
        bench = Bench(arguments.out.resolve(), server.address)
        report([parts[arguments.part](bench, seed) for seed in arguments.seeds])
    print(f"\n{bench.cpu_seconds / 60:.1f} CPU-minutes in the client")


if __name__ == "__main__":
    main()
