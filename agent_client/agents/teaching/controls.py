"""A game of two seats as the task's learners see it: joined observations in, joined decisions out."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from agent_client.agents.bounds import ActionBounds
from agent_client.agents.features import Features
from agent_client.agents.masks import random_choices
from agent_client.agents.network_settings import MasksPart
from agent_client.agents.seats import seat_tasks
from agent_client.agents.task import Task
from agent_client.agents.teaching.networks import ActorStack, CriticStack, Head, TeamNetworks
from agent_client.agents.teaching.ranges import normalised
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.agents.teaching.workers import load_worker
from agent_client.errors import InputError
from agent_client.replay.records import Array, Indices, Mask

_log = logging.getLogger(__name__)

_FLAT = "Teaching reads flat vectors and has no encoder. Have the game give vectors, or use maddpg."


class Controls:
    """A decision is a sub-goal if there is a worker, and else an action. Whatever is joined is in seat order."""

    def __init__(self, settings: TeachingSettings, task: Task) -> None:
        self._settings = settings
        seats = seat_tasks(task)
        self.seats = list(seats)
        self.own = own = seats[self.seats[0]]
        if len(seats) != 2 or seats[self.seats[1]] != own:
            found = "; ".join(f"{seat}: {one.observation_space}, {one.action_space}" for seat, one in seats.items())
            raise InputError(f"Teaching needs two seats with the same spaces. {settings.env} has {found}.")
        self._features = Features(own.observation_space, "v1")
        if self._features.is_image:
            raise InputError(f"The observations of {settings.env} are images, {own.observation_space}. {_FLAT}")
        for part in Features(own.observation_space).spatial:
            _log.warning("%s is an image or grid, and is flattened and not rescaled. %s", part.name, _FLAT)
        if not (limit := settings.time_limit or task.time_limit):
            raise InputError(f"{settings.env} states no max_cycles. Give the length of an episode with --time-limit.")
        self.limit = limit
        self.period = settings.period
        self.decisions = -(-limit // settings.period)
        self.size = self._features.shape[0] + settings.time_feature
        self.timed = settings.time_feature
        space = own.action_space
        self._worker = load_worker(settings.worker, own.observation_space, space) if settings.worker else None
        if self._worker is not None:
            self.head = Head(reals=self._worker.goal_size)
        elif isinstance(space, Discrete):
            self.head = Head(choices=int(space.n))
        else:
            self._bounds = ActionBounds(space, "Teaching without a worker", settings.env)
            self.head = Head(reals=self._bounds.size)

    @property
    def uses_masks(self) -> bool:
        """A worker chooses its actions itself."""
        return isinstance(self._settings, MasksPart) and self._settings.action_masks and bool(self.head.choices)

    def allowed(self, decisions: Array, masks: Mask | None, rng: np.random.Generator) -> Array:
        """`decisions`, with an allowed choice at random in the place of each that `masks` forbid."""
        if masks is None:
            return decisions
        wanted, masks = (array.reshape(len(array), 2, -1) for array in (decisions, masks))
        fine = np.take_along_axis(masks, wanted.argmax(-1, keepdims=True), -1)
        drawn = np.eye(self.head.choices, dtype=np.float32)[random_choices(masks, rng)]
        return np.where(fine, wanted, drawn).reshape(decisions.shape)

    def make_team(self, members: int, *, critics: int = 2, tied: bool = False) -> TeamNetworks:
        hidden, (low, high) = self._settings.hidden, self._settings.value_range
        actors = [ActorStack(members, self.size, hidden, self.head) for _ in range(1 if tied else 2)]
        inputs = 2 * (self.size + self.head.size)
        return TeamNetworks(
            [actors[0], actors[-1]], [CriticStack(members, inputs, hidden, (high - low) / 2) for _ in range(critics)]
        )

    def encode(self, observations: Mapping[str, Any], clock: Indices) -> Array:
        """(worlds, 2 · size). `clock` is the steps that each episode has taken."""
        time = [normalised(self.limit - clock, 0, self.limit)[:, None]] if self.timed else []
        return np.concatenate([part for seat in self.seats for part in (self._features(observations[seat]), *time)], 1)

    def actions(self, observations: Mapping[str, Any], decisions: Array) -> dict[str, Any]:
        """The game's actions that carry out `decisions`, (worlds, 2 · head.size), for one step."""
        size = self.head.size
        return {
            seat: self._act(observations[seat], decisions[:, index * size : (index + 1) * size])
            for index, seat in enumerate(self.seats)
        }

    def decide_as(self, actions: Any) -> Array:
        """The decisions that stand for one seat's `actions`, where there is no worker."""
        space = self.own.action_space
        if isinstance(space, Discrete):
            hot: Array = np.eye(self.head.choices, dtype=np.float32)[np.asarray(actions) - space.start]
            return hot
        return self._bounds.decode(actions)

    def _act(self, observations: Any, decisions: Array) -> Any:
        space = self.own.action_space
        if self._worker is not None:
            return self._worker.act(observations, decisions)
        if isinstance(space, Discrete):
            return (decisions.argmax(axis=1) + space.start).astype(space.dtype)
        return self._bounds.encode(decisions)
