"""SAC on Hopper-v5 beside Stable-Baselines3's, and with demonstrations: the table of benchmarks/README.md.

    python benchmarks/sac.py [sb3] [ours] [demos] [--seeds 0 1 2] [--out DIR]

Finished runs are kept in the output folder and skipped, and a run of ours that was interrupted goes on. All policies
are judged by the same code, in local environments.
"""

import argparse
import json
import math
import shutil
import sys
from functools import partial
from pathlib import Path
from statistics import median

import gymnasium
import torch
from baselines import mean_return
from common import remembered, spread, table
from stable_baselines3 import SAC

import agent_client
from agent_client.demos import record

ENV = "Hopper-v5"
STEPS = {"sb3": 100_000, "ours": 100_000, "demos": 50_000}
EVERY, EPISODES, CURVE_SEED = 2_500, 10, 1_000_000
DEMONSTRATOR_SEED, MIDDLING = 101, (1_100, 2_000)  # Standing still scores about 1,000, and hopping to the end 3,000.


def score(policy):
    """A point of a learning curve: the mean return of a few greedy episodes, the same ones each time."""
    total = 0.0
    with gymnasium.make(ENV) as env:
        for episode in range(EPISODES):
            observation, _ = env.reset(seed=CURVE_SEED + episode)
            ended = False
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(policy(observation))
                total += float(reward)
                ended = terminated or truncated
    return total / EPISODES


def sb3_model(seed):
    """With the settings of RL Baselines3 Zoo for Hopper. Returns it and its greedy policy."""
    quicker = {"optimizer_kwargs": {"fused": True}}  # The same Adam, in fewer calls.
    model = SAC("MlpPolicy", ENV, learning_starts=10_000, policy_kwargs=quicker, seed=seed, device="cpu")
    return model, lambda observations: model.predict(observations, deterministic=True)[0]


def train_sb3(seed, folder):
    (model, policy), curve = sb3_model(seed), []

    def watch(*_):
        if model.num_timesteps % EVERY == 0:
            curve.append([model.num_timesteps, score(policy)])
            print(folder.name, *curve[-1], file=sys.stderr)
        return True

    model.learn(STEPS["sb3"], watch)
    folder.mkdir(exist_ok=True)
    torch.save(model.actor.state_dict(), folder / f"{STEPS['sb3']}.pt")
    return {"curve": curve}


def train_ours(seed, folder, steps, demos=(), every=EVERY, enough=lambda score: False):
    """With the default settings. It stops early at a point of its curve that is `enough`."""

    def watch(progress):
        if not progress.steps or progress.steps % every:
            return False
        point = remembered(
            folder / "curve" / f"{progress.steps}.json",
            lambda: {"point": [progress.steps, score(agent_client.load_policy(folder))]},
        )["point"]
        print(folder.name, *point, file=sys.stderr)
        return enough(point[1])

    if (folder / "checkpoint.safetensors").exists():
        agent_client.resume(folder, callback=watch)
    else:
        shutil.rmtree(folder, ignore_errors=True)
        schedule = {"steps": steps, "eval_episodes": 0, "checkpoint_every": every}
        agent_client.train(agent_client.SacSettings(env=ENV, seed=seed, run_dir=folder, demos=demos, **schedule), watch)
    return {"curve": sorted(json.loads(path.read_text())["point"] for path in (folder / "curve").glob("*.json"))}


def demonstrate(out):
    """Record 10 greedy episodes of a run of ours, stopped at the first point of its curve that is middling."""
    folder, (low, high) = out / "demonstrator", MIDDLING
    every = EVERY // 5  # A run can go from standing to hopping between two of the usual points.
    run = train_ours(DEMONSTRATOR_SEED, folder, STEPS["ours"], every=every, enough=lambda x: low <= x <= high)
    steps, last = run["curve"][-1]
    if not low <= last <= high:
        sys.exit(f"The run of seed {DEMONSTRATOR_SEED} never scored from {low} to {high}. Choose another seed.")
    policy = agent_client.load_policy(folder)
    shutil.rmtree(out / "episodes", ignore_errors=True)
    with gymnasium.make(ENV) as env:
        recorded = [episode.total_reward for episode in record(env, policy, episodes=10, out=out / "episodes")]
    return {"steps": steps, "recorded": recorded, "mean_return": mean_return(ENV, policy)}


def final_score(arm, folder):
    if arm == "sb3":
        model, policy = sb3_model(0)
        model.actor.load_state_dict(torch.load(folder / f"{STEPS[arm]}.pt"))
    else:
        policy = agent_client.load_policy(folder)
    return {"mean_return": mean_return(ENV, policy)}


def measure(arm, seed, out):
    folder, demos = out / f"{arm}-{seed}", [out / "episodes"] if arm == "demos" else []
    train = train_sb3 if arm == "sb3" else partial(train_ours, steps=STEPS[arm], demos=demos)
    trained = remembered(folder.with_suffix(".json"), partial(train, seed, folder))
    return {**remembered(folder / "final.json", partial(final_score, arm, folder)), **trained}


def steps_to(goal, curve):
    return next((steps for steps, value in curve if value >= goal), math.inf)


def main(arms, seeds, out):
    goals = {}
    if "demos" in arms:
        shown = remembered(out / "demonstrator.json", partial(demonstrate, out))
        goals["the demonstrator"] = shown["mean_return"]
        print(f"The demonstrator has had {shown['steps']:,} steps. Its episodes score {spread(shown['recorded'])}.\n")
    results = {arm: [measure(arm, seed, out) for seed in seeds] for arm in arms}
    if "sb3" in arms:
        goals["SB3's final return"] = median(run["mean_return"] for run in results["sb3"])
    rows = [
        [
            arm,
            f"{STEPS[arm]:,}",
            spread((run["mean_return"] for run in runs), ",.0f"),
            *(spread((steps_to(goal, run["curve"]) for run in runs), ",.0f") for goal in goals.values()),
        ]
        for arm, runs in results.items()
    ]
    print(table(["Run", "Steps", "Final return", *(f"Steps to {name}, {x:,.0f}" for name, x in goals.items())], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arms", nargs="*", metavar="ARM", help=f"of {', '.join(STEPS)}; left out, all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="one run of each arm for each")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark-sac"), help="where results are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.arms) - set(STEPS):
        parser.error(f"there is no arm called {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    main(arguments.arms or list(STEPS), arguments.seeds, arguments.out)
