"""Scripts for Gymnasium's own games. They are competent, not optimal: a learner should be able to beat them."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled
from gymnasium.spaces import Box

from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import Policy, demonstrator, expect_vector
from agent_client.errors import InputError


@demonstrator("MountainCar-v0")
def mountain_car(game: Game) -> Policy:
    """Push the way the car is moving."""
    expect_vector(game, 2)
    return lambda observation: 2 if observation[1] > 0 else 0


@demonstrator("MountainCarContinuous-v0")
def mountain_car_continuous(game: Game) -> Policy:
    """Push the way the car is moving, at full force."""
    expect_vector(game, 2)
    return lambda observation: np.array([1.0 if observation[1] > 0 else -1.0], np.float32)


@demonstrator("CartPole-v0", "CartPole-v1")
def cart_pole(game: Game) -> Policy:
    """Push towards where the pole is falling, leaning it back towards the centre."""
    expect_vector(game, 4)
    gains = np.array([0.1, 0.5, 10.0, 2.0])  # position, velocity, angle, angular velocity
    return lambda observation: int(gains @ observation > 0)


@demonstrator("Acrobot-v1")
def acrobot(game: Game) -> Policy:
    """Pump energy in: twist the elbow against the shoulder's swing."""
    expect_vector(game, 6)
    return lambda observation: 0 if observation[4] > 0 else 2


@demonstrator("Pendulum-v1")
def pendulum(game: Game) -> Policy:
    """Swing until the energy is that of standing upright, then balance."""
    expect_vector(game, 3)
    stiffness = 1.5 * float(game.arguments.get("g", 10.0))  # θ'' = stiffness · sin θ + 3 · torque

    def act(observation: Any) -> Any:
        cos, sin, speed = map(float, observation)
        if cos > 0.9:
            torque = -10.0 * math.atan2(sin, cos) - 2.0 * speed
        else:
            missing_energy = stiffness * (1.0 - cos) - 0.5 * speed**2
            torque = missing_energy * math.copysign(1.0, speed)
        return np.array([min(max(torque, -2.0), 2.0)], np.float32)

    return act


@demonstrator("LunarLander-v3", "LunarLanderContinuous-v3")
def lunar_lander(game: Game) -> Policy:
    """Gymnasium's own heuristic."""
    expect_vector(game, 8)
    try:
        from gymnasium.envs.box2d.lunar_lander import heuristic
    except DependencyNotInstalled as error:
        raise InputError("LunarLander's script comes with the game. Run: pip install box2d pygame-ce") from error
    continuous = isinstance(game.action_space, Box)
    # All that the heuristic asks of the environment.
    env: Any = SimpleNamespace(unwrapped=SimpleNamespace(continuous=continuous))

    def act(observation: Any) -> Any:
        action = heuristic(env, observation)  # type: ignore[no-untyped-call]
        return np.asarray(action, np.float32) if continuous else int(action)

    return act
