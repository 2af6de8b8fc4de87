"""Stable-Baselines3's PPO, unmodified, learns CartPole through a server.

    pip install stable-baselines3
    python examples/sb3_ppo.py [--server HOST:PORT]

Without an address it uses $STEPWIRE_SERVER, or else a private server.
"""

import argparse
import sys

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import agent_client

LEARNT = 150  # random play scores about 22, and the most is 500

parser = argparse.ArgumentParser()
parser.add_argument("--server")
parser.add_argument("--steps", type=int, default=4096)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

with agent_client.make("CartPole-v1", server=arguments.server) as env:  # the one line that is about stepwire
    model = PPO("MlpPolicy", env, n_steps=512, batch_size=128, learning_rate=1e-3, seed=arguments.seed, device="cpu")
    model.learn(arguments.steps)
    score, _ = evaluate_policy(model, model.get_env(), n_eval_episodes=5)

print(f"mean return {score:.0f} after {arguments.steps} steps")
if score < LEARNT:
    sys.exit(f"PPO did not reach {LEARNT}.")
