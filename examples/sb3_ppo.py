"""Stable-Baselines3's PPO, unmodified, learns CartPole through a server.

    pip install stable-baselines3
    python examples/sb3_ppo.py [--server HOST:PORT] [--metrics-port PORT]

Without an address it uses $STEPWIRE_SERVER, or else a private server.
"""

import argparse
import logging
import sys

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from agent_client.sb3 import MetricsCallback, make_vec_env

LEARNT = 150  # random play scores about 22, and the most is 500

parser = argparse.ArgumentParser()
parser.add_argument("--server")
parser.add_argument("--metrics-port", type=int)
parser.add_argument("--steps", type=int, default=8192)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
logging.basicConfig(level=logging.INFO, format="%(message)s")  # for the address of the metrics, and any recovery

envs = make_vec_env("CartPole-v1", 8, seed=arguments.seed, server=arguments.server)  # in place of SB3's own
metrics = None if arguments.metrics_port is None else MetricsCallback(port=arguments.metrics_port)
model = PPO("MlpPolicy", envs, n_steps=64, batch_size=128, learning_rate=1e-3, seed=arguments.seed, device="cpu")
model.learn(arguments.steps, metrics)
score, _ = evaluate_policy(model, envs, n_eval_episodes=8)
envs.close()

print(f"mean return {score:.0f} after {arguments.steps} steps")
if score < LEARNT:
    sys.exit(f"PPO did not reach {LEARNT}.")
