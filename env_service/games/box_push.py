"""stepwire/BoxPush-v0: two agents push boxes to their targets, and a box moves only while both press on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from env_service.games import particles
from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.multi_agent import ParallelGameEnv, ParallelGameVectorEnv
from env_service.wire.errors import InputError

AGENT_RADIUS = 0.1
BOX_RADIUS = 0.25
FORCE = 2.0
PRESSING = 0.005  # the least contact force that counts
TARGETS = np.array([[-0.85, 0], [0.85, 0]])  # of the left box and of the right one
SEATS = ("agent_0", "agent_1")

# By the number of boxes.
_STARTS = {1: [(-0.25, 0.0)], 2: [(-0.3, 0.0), (0.3, 0.0)]}
_MASSES = {1: [7.0], 2: [2.0, 6.0]}


@dataclass
class Yards:
    agents: Array  # (worlds, seat, 2)
    agent_velocity: Array
    boxes: Array  # (worlds, box, 2)
    box_velocity: Array


class BoxPush(Game[Yards]):
    draws = 4

    def __init__(self, boxes: int = 1, frozen: str | None = None) -> None:
        require_choice("boxes", boxes, (1, 2))
        require_choice("frozen", frozen, (None, "left", "right"))
        if frozen and boxes == 1:
            raise InputError(f"frozen={frozen!r} needs boxes=2.")
        self._boxes = boxes
        self._masses = np.array(_MASSES[boxes])[:, None]
        self._free = np.array([side != frozen for side in ("left", "right")[:boxes]])
        self.steps = 50 * boxes
        self.observation_spaces = {seat: particles.observation_space(10 + 2 * boxes) for seat in SEATS}
        self.action_spaces = {seat: Box(-1, 1, (2,), np.float32) for seat in SEATS}

    def start(self, uniforms: Array) -> Yards:
        agents = 2 * uniforms.reshape(-1, 2, 2) - 1
        boxes = np.tile(_STARTS[self._boxes], (len(uniforms), 1, 1))
        return Yards(agents, np.zeros_like(agents), boxes, np.zeros_like(boxes))

    def step(self, state: Yards, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        force = FORCE * np.stack(actions, axis=1)
        shove, _ = particles.contact(state.agents[:, 0] - state.agents[:, 1], 2 * AGENT_RADIUS)
        force[:, 0] += shove
        force[:, 1] -= shove

        # (worlds, seat, box, 2)
        recoil, strength = particles.contact(state.agents[:, :, None] - state.boxes[:, None], AGENT_RADIUS + BOX_RADIUS)
        force += recoil.sum(axis=2)
        on_boxes = -(recoil[:, 0] + recoil[:, 1])
        if self._boxes == 2:
            shove, _ = particles.contact(state.boxes[:, 0] - state.boxes[:, 1], 2 * BOX_RADIUS)
            on_boxes[:, 0] += shove
            on_boxes[:, 1] -= shove

        # A box that is not pressed by both stops dead.
        moves = ((np.minimum(strength[:, 0], strength[:, 1]) >= PRESSING) & self._free)[..., None]
        state.box_velocity *= moves
        particles.advance(state.boxes, state.box_velocity, moves * on_boxes / self._masses)
        particles.advance(state.agents, state.agent_velocity, force)
        reward = -particles.squared_length(state.boxes - TARGETS[: self._boxes]).sum(axis=1)
        return [reward, reward.copy()], np.zeros(len(reward), np.bool_)

    def observe(self, state: Yards) -> Sequence[Array]:
        boxes = state.boxes.reshape(len(state.boxes), -1)
        targets = np.broadcast_to(TARGETS.ravel(), (len(boxes), 4))
        return [
            particles.observation(
                state.agent_velocity[:, me], state.agents[:, me], boxes, targets, state.agents[:, 1 - me]
            )
            for me in (0, 1)
        ]

    def draw(self, state: Yards, world: int) -> Frame:
        scene = particles.Scene(np.concatenate([state.agents[world], state.boxes[world]]))
        for box, free in enumerate(self._free):
            colour = particles.GOLD if free else (110, 118, 129)
            scene.body(state.boxes[world, box], state.box_velocity[world, box], BOX_RADIUS, colour)
        for target in TARGETS[: self._boxes]:
            scene.mark(target, 0.3 * BOX_RADIUS, particles.GREEN)
        for seat, colour in enumerate((particles.BLUE, particles.RED)):
            scene.body(state.agents[world, seat], state.agent_velocity[world, seat], AGENT_RADIUS, colour)
        return scene.pixels


class BoxPushEnv(ParallelGameEnv):
    game = BoxPush
    metadata = {"name": "box_push_v0", "render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012


class BoxPushVectorEnv(ParallelGameVectorEnv):
    single = BoxPushEnv
