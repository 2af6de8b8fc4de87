"""The figures of benchmarks/games.md: what scripts score in the built-in games."""

import itertools
from functools import partial

import gymnasium
import numpy as np
import pettingzoo

import env_service.games  # noqa: F401 (registers the ids)
from agent_client.demos.game import Game
from agent_client.demos.scripted.lane import lane
from agent_client.demos.scripted.registry import scripted_policy

EPISODES = 200
FIRST_SEED = 10_000  # the games and scripts were tuned on seeds below 200


def random(game):
    return lambda observation: game.action_space.sample()


def full_force(game):
    return lambda observation: np.clip(12 * observation[:2] - 2 * observation[2:], -1, 1)


def wanderer(game):
    """A BoxPush agent that steers to a new random point every five steps."""
    goals = (goal for _ in itertools.count() for goal in 5 * [game.action_space.sample()])
    return lambda observation: np.clip(6 * (next(goals) - observation[2:4]) - 1.5 * observation[:2], -1, 1)


def score_single(env_id, name, player, **arguments):
    env = gymnasium.make(env_id, **arguments)
    env.action_space.seed(0)
    returns, lengths, infos = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + EPISODES):
        policy = player(Game(env.observation_space, env.action_space, id=env_id))
        (observation, _), rewards, over = env.reset(seed=seed), [], False
        while not over:
            observation, reward, terminated, truncated, info = env.step(policy(observation))
            rewards.append(reward)
            over = terminated or truncated
        returns.append(sum(rewards))
        lengths.append(len(rewards))
        infos.extend(f"{key}={value}" for key, value in info.items())
    ends = {end: infos.count(end) for end in sorted(set(infos))}
    score = f"{np.mean(returns):.2f} ± {np.std(returns):.2f}"
    print(f"{env_id} {arguments} {name}: {score}, {np.mean(lengths):.0f} steps, {ends}")


def score_parallel(env_id, players, **arguments):
    env = pettingzoo.make("parallel", env_id, **arguments)
    games = [
        Game(env.observation_space(seat), env.action_space(seat), id=env_id, seat=seat, arguments=arguments)
        for seat in env.possible_agents
    ]
    for seed, game in enumerate(games):
        game.action_space.seed(seed)
    returns = np.zeros((EPISODES, len(games)))
    for episode in range(EPISODES):
        policies = {game.seat: player(game) for game, player in zip(games, players, strict=True)}
        observations, _ = env.reset(seed=FIRST_SEED + episode)
        while env.agents:
            observations, rewards, *_ = env.step({seat: act(observations[seat]) for seat, act in policies.items()})
            returns[episode] += list(rewards.values())
    names = [player.__name__ for player in players]
    print(f"{env_id} {arguments} {names}: {returns.mean(axis=0).round(1)} ± {returns.std(axis=0).round(1)}")


def scores():
    score_single("stepwire/Lane-v0", "random", random)
    score_single("stepwire/Lane-v0", "never retreats", partial(lane, hurt=0))
    score_single("stepwire/Lane-v0", "demonstrator", scripted_policy)
    score_single("stepwire/Lane-v0", "retreats at 15%", partial(lane, hurt=0.15))
    for reward, player in itertools.product(("dense", "sparse"), (random, scripted_policy, full_force)):
        score_single("stepwire/Reach-v0", player.__name__, player, reward=reward)
    for env_id in ("stepwire/KeepAway-v0", "stepwire/Tag-v0"):
        for players in itertools.product((random, scripted_policy), repeat=2):
            score_parallel(env_id, players)
    for boxes, partner in itertools.product((1, 2), (random, wanderer, scripted_policy)):
        score_parallel("stepwire/BoxPush-v0", (scripted_policy, partner), boxes=boxes)


if __name__ == "__main__":
    scores()
