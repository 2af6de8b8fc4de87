"""RLlib's PPO, unmodified, learns CartPole through a server, with two environment runners.

    pip install "ray[rllib]" torch
    python examples/rllib_ppo.py [--server HOST:PORT] [--metrics-port PORT]

Without an address it uses $STEPWIRE_SERVER, or else each runner has a private server.
The loss is exported on PORT, and each runner's steps and returns on the next port that is free.
"""

import argparse
import logging
import os
import sys

# Ray reads these when it is imported. The first keeps it on loopback, on Linux too: leave it out on a cluster.
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import ray
from ray.rllib.algorithms.ppo import PPOConfig

import agent_client

LEARNT = 100  # while it still explores. Random play scores about 22, and the most is 500

parser = argparse.ArgumentParser()
parser.add_argument("--server", default=os.environ.get("STEPWIRE_SERVER", ""))
parser.add_argument("--metrics-port", type=int)
parser.add_argument("--steps", type=int, default=12288)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("agent_client").setLevel(logging.INFO)  # for the address of the metrics

for_runners, metrics = {"STEPWIRE_SERVER": arguments.server, "STEPWIRE_RUN": "rllib_ppo"}, None
if (port := arguments.metrics_port) is not None:
    metrics = agent_client.export_metrics(port=port, run="rllib_ppo")
    for_runners["STEPWIRE_METRICS_PORT"] = f"{port}-{port + 15}"
ray.init("local", num_cpus=2, include_dashboard=False, runtime_env={"env_vars": for_runners})

ppo = (
    PPOConfig()
    .environment("agent_client.ids:remote/CartPole-v1")  # in place of "CartPole-v1"
    .env_runners(num_env_runners=2, num_envs_per_env_runner=8, gym_env_vectorize_mode="vector_entry_point")
    .training(train_batch_size_per_learner=1024, minibatch_size=128, num_epochs=8, lr=1e-3, lambda_=0.95)
    .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
    .reporting(metrics_num_episodes_for_smoothing=20)
    .debugging(seed=arguments.seed)
    .build_algo()
)
steps = 0
while steps < arguments.steps:
    result = ppo.train()
    steps, losses = result["num_env_steps_sampled_lifetime"], result["learners"]["default_policy"]
    if metrics:
        metrics.log(loss=losses["vf_loss"], actor_loss=losses["policy_loss"])
score = result["env_runners"]["episode_return_mean"]
ppo.stop()
ray.shutdown()

print(f"mean return {score:.0f} after {steps:.0f} steps")
if score < LEARNT:
    sys.exit(f"PPO did not reach {LEARNT}.")
