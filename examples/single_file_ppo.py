"""A PPO in one file, in the manner of CleanRL. It knows nothing of stepwire, and needs only another id:

    STEPWIRE_SERVER=HOST:PORT python examples/single_file_ppo.py --env-id agent_client.ids:remote/CartPole-v1

With $STEPWIRE_METRICS_PORT it exports metrics too.
"""

import argparse
import hashlib
import sys

import gymnasium
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

ENVS, STEPS, EPOCHS, BATCH, GAMMA, LAMBDA, CLIP = 8, 64, 8, 128, 0.98, 0.9, 0.2
LEARNT = 80  # on CartPole, where random play scores about 22

parser = argparse.ArgumentParser()
parser.add_argument("--env-id", default="CartPole-v1")
parser.add_argument("--total-timesteps", type=int, default=12_288)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()


def make_env():
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(args.env_id))


def network(outputs):
    return nn.Sequential(nn.Linear(*envs.single_observation_space.shape, 64), nn.Tanh(), nn.Linear(64, outputs))


torch.manual_seed(args.seed)
envs = gymnasium.vector.SyncVectorEnv([make_env] * ENVS)
actor, critic = network(int(envs.single_action_space.n)), network(1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=3e-3)
observation, resetting, scores = torch.as_tensor(envs.reset(seed=args.seed)[0]), torch.zeros(ENVS, dtype=bool), []

for _ in range(args.total_timesteps // (ENVS * STEPS)):
    rollout = []
    with torch.no_grad():
        for _ in range(STEPS):
            policy = Categorical(logits=actor(observation))
            action = policy.sample()
            *results, infos = envs.step(action.numpy())
            after, reward, terminated, truncated = map(torch.as_tensor, results)
            td_error = reward.float() + GAMMA * critic(after)[:, 0] * ~terminated - critic(observation)[:, 0]
            rollout.append((observation, action, policy.log_prob(action), td_error, terminated | truncated, ~resetting))
            observation, resetting = after, terminated | truncated
            scores += infos["episode"]["r"][infos["_episode"]].tolist() if "episode" in infos else []
        *columns, advantages, ended, played = map(torch.stack, zip(*rollout, strict=True))
        for t in reversed(range(STEPS - 1)):
            advantages[t] += GAMMA * LAMBDA * ~ended[t] * advantages[t + 1]
        states, actions, old_log_probs, advantages = (column[played] for column in (*columns, advantages))
        returns = advantages + critic(states)[:, 0]
        advantages = (advantages - advantages.mean()) / advantages.std()

    for _ in range(EPOCHS):
        for rows in torch.randperm(len(states)).split(BATCH):
            ratio = (Categorical(logits=actor(states[rows])).log_prob(actions[rows]) - old_log_probs[rows]).exp()
            gain = torch.min(ratio * advantages[rows], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[rows])
            loss = (critic(states[rows])[:, 0] - returns[rows]).square().mean() - gain.mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

envs.close()
weights = hashlib.sha256(nn.utils.parameters_to_vector(actor.parameters()).detach().numpy()).hexdigest()[:12]
print(f"mean return {np.mean(scores[-10:]):.0f}, weights {weights}")
if np.mean(scores[-10:]) < LEARNT:
    sys.exit(f"PPO did not reach {LEARNT}.")
