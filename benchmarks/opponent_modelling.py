"""The figures of docs/maddpg.md and docs/lemol.md.

    python benchmarks/opponent_modelling.py maddpg|forecasts|keep-away|rock-paper-scissors|tag [--seeds 0 1 2]

Finished runs are kept in --out, and not made again.
"""

import argparse
import functools
import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from common import remembered, table
from scipy import stats

from agent_client.agents.lemol.archive import Trajectory
from agent_client.agents.lemol.chunks import Chunk, forecast_logits, recall
from agent_client.agents.lemol.losses import cross_entropy
from agent_client.agents.lemol.model import OpponentModel
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.lemol.trainer import ModelTrainer
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import train_or_resume
from agent_client.training.checkpoint import read_checkpoint
from agent_client.training.scoring import score_run
from env_service.common.local_server import LocalServer

KEEP_AWAY, SPREAD, ROCK_PAPER_SCISSORS = "stepwire/KeepAway-v0", "mpe/simple_spread-v4", "stepwire/RockPaperScissors-v0"
TAG = "stepwire/Tag-v0"
ENOUGH = 10**9


@dataclass
class Bench:
    out: Path
    server: str
    seeds: Sequence[int]
    cpu_seconds: dict = field(default_factory=dict)

    def measure(self, name, how):
        result = remembered(self.out / f"{name}.json", how)
        self.cpu_seconds[name] = result["cpu_seconds"]
        return result

    def train(self, name, settings):
        folder = self.out / name
        placed = replace(settings, server=self.server, run_dir=folder, eval_episodes=0, checkpoint_every=ENOUGH)
        self.measure(name, lambda: {"steps": train_or_resume(placed).steps})
        return folder

    def judge(self, name, env, players, episodes):
        """Each seat's mean return in greedy episodes, which are the same for every line-up."""
        folder = self.train(name, MaddpgSettings(env=env, players=players, steps=1, num_envs=1))
        return self.measure(f"{name}-score", lambda: score_run(folder, episodes, 10_000))["seat_returns"]


def margin(values):
    """Half of the 95% interval of the mean over seeds, by Student's t."""
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else float("nan")


def interval(values, digits=1):
    return f"{statistics.fmean(values):.{digits}f} ± {margin(values):.{digits}f}".replace("-", "−")


def self_play(bench, seed):
    settings = MaddpgSettings(env=KEEP_AWAY, seed=seed, steps=32_000, num_envs=32, batch_size=256)
    return bench.train(f"keep-away-{seed}", settings)


def maddpg(bench):
    rows = []
    runs = {seed: self_play(bench, seed) for seed in bench.seeds}
    for index, (seat, other) in enumerate([("defender", "attacker"), ("attacker", "defender")]):
        for against in ("scripted", "maddpg"):

            def played(kind, seat=seat, other=other, against=against, index=index):
                for seed, run in runs.items():
                    roles = {seat: kind, other: against}
                    players = tuple(f"{name}={run if role == 'maddpg' else role}" for name, role in roles.items())
                    name = f"{roles['defender']}-{roles['attacker']}" + (f"-{seed}" * ("maddpg" in roles.values()))
                    yield bench.judge(f"judge-{name}", KEEP_AWAY, players, 256)[index]

            rows.append([f"KeepAway, {seat} against {against}", *(list(played(one)) for one in ("random", "maddpg"))])
    scores = []
    for seed in bench.seeds:
        settings = MaddpgSettings(env=SPREAD, seed=seed, steps=32_000, num_envs=32, batch_size=256, train_freq=16)
        run = bench.train(f"spread-{seed}", settings)
        scores.append(bench.measure(f"spread-{seed}-score", lambda run=run: score_run(run, 128, 10_000))["mean_return"])
    chance = bench.judge("judge-spread", SPREAD, tuple(f"agent_{i}=random" for i in range(3)), 128)
    rows.append(["simple_spread, mean of 3 agents", [statistics.fmean(chance)] * len(scores), scores])
    cells = [[name, interval(low), interval(high), interval(np.subtract(high, low))] for name, low, high in rows]
    print(table(["Game and seat", "Random", "MADDPG", "Gain"], cells))


# The defender's script plays, so the forecaster in play does not matter; the cheapest is chosen.
WATCHING = LemolSettings(
    env=KEEP_AWAY,
    players=("defender=scripted",),
    spread_seats=("attacker",),
    lr=0.03,
    train_freq=16,
    batch_size=128,
    num_envs=16,
    warmup_episodes=16,
    trajectory_episodes=16 + 128,
    cycle_trajectories=48,
    cycles=1,
    steps=ENOUGH,
    forecaster="cloning",
    passes=0,
)
FITTING = replace(WATCHING, situations=0, summary_size=32, model_batch_size=4, chunk_episodes=32)
PHASES = ({"passes": 6, "model_lr": 5e-3}, {"passes": 2, "model_lr": 1e-3})
TUNED_ON = 16
"""So many of a run's first trajectories are never held out, because some served to choose the settings above."""
FROZEN_HELD_OUT = 12
SWAPPED = "full, with another trajectory's h"


def archive_of(run):
    saved = read_checkpoint(run / "checkpoint.safetensors", ("learner",))["learner"]["archive"]["trajectories"]
    return [Trajectory(**fields) for fields in saved]


def learning_split(bench, seed):
    """A seed's opponents are held out from a model that is trained on those of the other seeds."""
    runs = {one: bench.train(f"watch-learning-{one}", replace(WATCHING, seed=one)) for one in bench.seeds}
    unknown = archive_of(runs.pop(seed))[TUNED_ON:]
    return [trajectory for run in runs.values() for trajectory in archive_of(run)], unknown


def frozen_split(bench, seed):
    """Within one seed, because to tell two frozen attackers apart is a gain that h has earned."""
    players = (*WATCHING.players, f"attacker={self_play(bench, seed)}")
    archive = archive_of(bench.train(f"watch-frozen-{seed}", replace(WATCHING, seed=seed, players=players)))
    return archive[:-FROZEN_HELD_OUT], archive[-FROZEN_HELD_OUT:]


@torch.no_grad()
def held_out(model, trajectories, swap=False):
    chunk = Chunk.cut(trajectories, 0, FITTING.modelled_episodes, torch.device("cpu"))
    recalled = recall(model, chunk, None).recalled
    logits = forecast_logits(model, chunk, recalled.roll(1, dims=0) if swap else recalled)
    return cross_entropy(logits, chunk.events[..., model.theirs], chunk.mask).item()


def fit(known, unknown, forecaster, seed):
    settings, rng = replace(FITTING, forecaster=forecaster), np.random.default_rng(seed)
    torch.manual_seed(seed)
    model = OpponentModel(settings, theirs=5, observed=8, ours=5)
    for phase in () if forecaster == "untrained" else PHASES:
        trainer = ModelTrainer(replace(settings, **phase), model, rng)
        trainer.plan(len(known))
        while trainer.remaining:
            trainer.update(known)
    return {"own": held_out(model, unknown), "swapped": held_out(model, unknown, swap=True)}


def forecasts(bench):
    if len(bench.seeds) < 2:
        raise SystemExit("forecasts holds out one seed at a time, so it needs at least two.")
    found = {}
    for attacker, split in {"learning": learning_split, "frozen": frozen_split}.items():
        scores = found[attacker] = {}
        for seed in bench.seeds:
            archives = split(bench, seed)
            for forecaster in ("full", "ablated", "clock", "cloning", "untrained"):
                name = f"fit-{attacker}-{forecaster}-{seed}-of-{'-'.join(map(str, bench.seeds))}"
                result = bench.measure(name, functools.partial(fit, *archives, forecaster, seed))
                scores.setdefault(forecaster, []).append(result["own"])
                if forecaster == "full":
                    scores.setdefault(SWAPPED, []).append(result["swapped"])
    rows = [[name] for name in found["learning"]]
    for scores in found.values():
        for row, values in zip(rows, scores.values(), strict=True):
            row += [interval(values, 3), "" if row[0] == "full" else interval(np.subtract(values, scores["full"]), 3)]
    print(table(["Forecaster", "Learning attacker", "Above full", "Frozen attacker", "Above full"], rows))


@dataclass(frozen=True)
class Duel:
    """LeMOL's model is trained on one cycle of trajectories, then frozen and judged on new ones."""

    players: dict
    episode_steps: int
    episodes: int
    trajectories: int

    def settings(self, kind, seed, **changes):
        steps = self.episodes * self.trajectories * self.episode_steps
        return kind(**{**self.players, "seed": seed, "trajectory_episodes": self.episodes, "steps": steps, **changes})


SMALL_PLAYERS = {"hidden": (32, 32), "num_envs": 16}
SMALL_MODEL = {"in_episode": False, "summary_size": 16, "memory_size": 16, "chunk_episodes": 32}
MODEL_TRAINING = {
    "num_envs": 16,
    "trajectory_episodes": 512,
    "cycle_trajectories": 4,
    "passes": 8,
    "model_batch_size": 2,
    "model_lr": 5e-3,
}
DUELS = {
    "rock-paper-scissors": Duel(
        {
            **SMALL_PLAYERS,
            "env": ROCK_PAPER_SCISSORS,
            "env_args": ("show_moves=false",),
            "seat": "player_0",
            "batch_size": 64,
        },
        episode_steps=10,
        episodes=2048,
        trajectories=3,
    ),
    "tag": Duel(
        {
            **SMALL_PLAYERS,
            "env": TAG,
            "seat": "chaser",
            "batch_size": 128,
            "train_freq": 16,
            "gamma": 0.8,
            "num_envs": 4,
        },
        episode_steps=20,
        episodes=1024,
        trajectories=2,
    ),
}


def mean_in_training(bench, name, settings, key="return"):
    """Over the episodes after warm-up."""
    lines = read_history(bench.train(f"{name}-{settings.seed}", settings)).of_kind("episode")
    after = [index % settings.trajectory_episodes >= settings.warmup_episodes for index in range(len(lines))]
    return statistics.fmean(line[key] for line in itertools.compress(lines, after))


def duel_arms(bench, name, duel, seed):
    lemol = duel.settings(LemolSettings, seed, **SMALL_MODEL)

    def trained(kind, **changes):
        """On another seed, so that the model has not met the opponents that judge it."""
        training = replace(lemol, **MODEL_TRAINING, **changes, cycles=1, steps=ENOUGH, seed=seed + 1000)
        return replace(lemol, **changes, opponent_model=bench.train(f"{name}-{kind}-{seed}", training), passes=0)

    return {
        "MADDPG": duel.settings(MaddpgSettings, seed),
        "No memory": trained("ablated-model", forecaster="ablated"),
        "Paper": trained("paper-model", response="input", situations=0),
        "LeMOL": trained("model"),
        "Policy oracle": replace(lemol, forecaster="policy-oracle"),
        "Oracle": replace(lemol, forecaster="oracle"),
    }


def duel_table(name, bench):
    found = {}
    for seed in bench.seeds:
        for arm, settings in duel_arms(bench, name, DUELS[name], seed).items():
            measure = functools.partial(mean_in_training, bench, f"{name}-{arm.lower().replace(' ', '-')}", settings)
            found.setdefault(arm, []).append((measure(), np.nan if arm == "MADDPG" else measure("forecast_accuracy")))
    returns, accuracy = ({arm: np.array(runs)[:, column] for arm, runs in found.items()} for column in (0, 1))
    gains = {arm: values - returns["MADDPG"] for arm, values in returns.items()}
    rows = [["MADDPG", interval(returns["MADDPG"]), "", "", ""]]
    for arm in list(found)[1:]:
        shares = 100 * gains[arm] / gains["Oracle"], 100 * accuracy[arm]
        rows.append([arm, interval(returns[arm]), interval(gains[arm]), *(f"{interval(one, 0)}%" for one in shares)])
    print(table(["Our seat", "Return", "Gain", "Share of the oracle's", "Forecasts right"], rows))


def keep_away(bench):
    """Why an oracle gains so little there: its gain with either actor, in short runs and in long ones."""
    rows = []
    for episodes, trajectories in (384, 2), (3072, 1):
        duel = Duel(
            {"env": KEEP_AWAY, "batch_size": 128, "num_envs": 32, "seat": "defender"}, 25, episodes, trajectories
        )

        def scores(name, kind, duel=duel, **changes):
            runs = (duel.settings(kind, seed, **changes) for seed in bench.seeds)
            return np.array([mean_in_training(bench, f"keep-away-{duel.episodes}-{name}", run) for run in runs])

        plain = scores("maddpg", MaddpgSettings)
        gains = [scores(one, LemolSettings, forecaster="oracle", response=one) - plain for one in ("input", "payoffs")]
        blind = scores("blind", LemolSettings, forecaster="oracle", oracle_accuracy=1 / 5) - plain
        rows.append([episodes, interval(plain), *map(interval, (*gains, blind))])
    print(table(["Episodes", "MADDPG", "Oracle, as input", "Oracle, by payoffs", "Random forecasts, by payoffs"], rows))


def main():
    parts = {"maddpg": maddpg, "forecasts": forecasts, "keep-away": keep_away}
    parts |= {name: functools.partial(duel_table, name) for name in DUELS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/opponent_modelling"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with LocalServer("--allow", KEEP_AWAY, SPREAD, ROCK_PAPER_SCISSORS, TAG) as server:
        bench = Bench(arguments.out.resolve(), server.address, arguments.seeds)
        parts[arguments.part](bench)
    print(f"\n{sum(bench.cpu_seconds.values()) / 60:.1f} CPU-minutes in the client")


if __name__ == "__main__":
    main()
