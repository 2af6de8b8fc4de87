"""stepwire/KeepAway-v0: an attacker heads for one of two landmarks, and a defender must guess which and block it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from env_service.games import particles
from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.multi_agent import ParallelGameEnv, ParallelGameVectorEnv

RADIUS = 0.05
FORCE = 5.0
DEFENDER, ATTACKER = 0, 1

_PUSHES = np.array([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])  # by discrete action
_ATTACKER_COLOURS = np.array([[0.25, 0.75, 0.25], [0.25, 0.25, 0.75]], np.float32)  # by goal
_LANDMARK_COLOURS = np.array([0.1, 0.9, 0.1, 0.1, 0.1, 0.9], np.float32)


@dataclass
class Pitches:
    position: Array  # (worlds, seat, 2)
    velocity: Array
    landmarks: Array  # (worlds, landmark, 2)
    goal_index: Array  # (worlds,)
    goal: Array  # (worlds, 2)


class KeepAway(Game[Pitches]):
    draws = 9
    steps = 25

    def __init__(self, continuous_actions: bool = False) -> None:
        require_choice("continuous_actions", continuous_actions, (False, True))
        self._continuous = continuous_actions
        sizes = {"defender": 8, "attacker": 19}
        self.observation_spaces = {seat: particles.observation_space(size) for seat, size in sizes.items()}
        self.action_spaces = {seat: Box(0, 1, (5,)) if continuous_actions else Discrete(5) for seat in sizes}

    def start(self, uniforms: Array) -> Pitches:
        position, landmarks = (2 * uniforms[:, part].reshape(-1, 2, 2) - 1 for part in (slice(0, 4), slice(4, 8)))
        index = (2 * uniforms[:, 8]).astype(np.int64)
        return Pitches(position, np.zeros_like(position), landmarks, index, landmarks[np.arange(len(uniforms)), index])

    def step(self, state: Pitches, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        chosen: Array = np.stack(actions, axis=1, dtype=np.float64 if self._continuous else np.int64)
        force = FORCE * (chosen[..., 1::2] - chosen[..., 2::2] if self._continuous else _PUSHES.take(chosen, axis=0))
        shove, _ = particles.contact(state.position[:, DEFENDER] - state.position[:, ATTACKER], 2 * RADIUS)
        force[:, DEFENDER] += shove
        force[:, ATTACKER] -= shove
        particles.advance(state.position, state.velocity, force)
        defender, attacker = particles.length(state.position - state.goal[:, None]).T
        return [attacker - defender, -attacker], np.zeros(len(force), np.bool_)

    def observe(self, state: Pitches) -> Sequence[Array]:
        defender, attacker = state.position[:, DEFENDER], state.position[:, ATTACKER]
        first, second = state.landmarks[:, 0], state.landmarks[:, 1]
        return [
            particles.observation(
                state.velocity[:, DEFENDER], first - defender, second - defender, attacker - defender
            ),
            particles.observation(
                state.velocity[:, ATTACKER],
                state.goal - attacker,
                _ATTACKER_COLOURS.take(state.goal_index, axis=0),
                first - attacker,
                second - attacker,
                np.broadcast_to(_LANDMARK_COLOURS, (len(attacker), 6)),
                defender - attacker,
            ),
        ]

    def draw(self, state: Pitches, world: int) -> Frame:
        """The attacker wears the colour of its goal; the defender is red."""
        colours = (particles.GREEN, particles.BLUE)
        scene = particles.Scene(state.position[world])
        for landmark, colour in zip(state.landmarks[world], colours, strict=True):
            scene.mark(landmark, 1.5 * RADIUS, colour)
        for seat, colour in ((DEFENDER, particles.RED), (ATTACKER, colours[state.goal_index[world]])):
            scene.body(state.position[world, seat], state.velocity[world, seat], RADIUS, colour)
        return scene.pixels


class KeepAwayEnv(ParallelGameEnv):
    game = KeepAway
    metadata = {"name": "keep_away_v0", "render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012


class KeepAwayVectorEnv(ParallelGameVectorEnv):
    single = KeepAwayEnv
