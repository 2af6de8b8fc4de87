"""stepwire/Reach-v0: steer one body to a fixed target from a nearly fixed start."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from env_service.games import particles
from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.single_agent import GameEnv, GameVectorEnv

START = np.array([-0.8, -0.5])
START_SPREAD = 0.05
TARGET = np.array([0.8, 0.4])
TARGET_RADIUS = 0.1
FORCE = 2.0
EFFORT = 0.1  # the weight of ‖u‖² in the dense reward


@dataclass
class Bodies:
    position: Array  # (worlds, 2)
    velocity: Array


class Reach(Game[Bodies]):
    draws = 2

    def __init__(self, reward: str = "dense") -> None:
        require_choice("reward", reward, ("dense", "sparse"))
        self._sparse = reward == "sparse"
        self.observation_spaces = {"body": particles.observation_space(4)}
        self.action_spaces = {"body": Box(-1, 1, (2,), np.float32)}

    def start(self, uniforms: Array) -> Bodies:
        return Bodies(START + START_SPREAD * (2 * uniforms - 1), np.zeros_like(uniforms))

    def step(self, state: Bodies, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        (push,) = actions
        particles.advance(state.position, state.velocity, FORCE * push)
        if self._sparse:
            arrived = _arrived(state)
            return [arrived.astype(np.float64)], arrived
        cost = particles.squared_length(state.position - TARGET) + EFFORT * particles.squared_length(push)
        return [-cost], np.zeros(len(cost), np.bool_)

    def observe(self, state: Bodies) -> Sequence[Array]:
        return [particles.observation(TARGET - state.position, state.velocity)]

    def info(self, state: Bodies) -> dict[str, Array]:
        return {"is_success": _arrived(state)}

    def draw(self, state: Bodies, world: int) -> Frame:
        scene = particles.Scene(state.position[world])
        scene.mark(TARGET, TARGET_RADIUS, particles.GREEN if _arrived(state)[world] else particles.GOLD)
        scene.body(state.position[world], state.velocity[world], 0.05, particles.BLUE)
        return scene.pixels


def _arrived(state: Bodies) -> Array:
    return particles.squared_length(state.position - TARGET) <= TARGET_RADIUS**2


_PUSHES = {
    "d": (1, 0),
    "dw": (1, 1),
    "w": (0, 1),
    "aw": (-1, 1),
    "a": (-1, 0),
    "as": (-1, -1),
    "s": (0, -1),
    "ds": (1, -1),
}


class ReachEnv(GameEnv):
    game = Reach
    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 10,
        "keys_to_action": {keys: np.array(push, np.float32) for keys, push in _PUSHES.items()},
        "noop_action": np.zeros(2, np.float32),
    }


class ReachVectorEnv(GameVectorEnv):
    single = ReachEnv
