"""Imagination as in Gu et al. 2016: a time-varying linear model of the newest episodes."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from agent_client.agents.continuous.policy import ContinuousPolicy
from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.imagination.base import Imagination
from agent_client.agents.imagination.episodes import EpisodeCollector, WholeEpisode
from agent_client.errors import InputError
from agent_client.imagination import LinearGaussianModel, TimeBuffer
from agent_client.replay.records import Array, Transitions
from agent_client.saving import State

_log = logging.getLogger(__name__)

MAX_INPUTS = 64
"""Of a state and an action together. A fit's memory grows with their square, and a few episodes cannot fix more."""
_WIDE_START = 0.4


class LinearImagination(Imagination):
    saved = (*Imagination.saved, "_buffer", "_collector", "_episodes", "_record", "_stale")
    default_max_error = 0.1  # It holds only near its few episodes, so the next one's error understates a rollout's.

    def __init__(self, settings: ContinuousSettings, policy: ContinuousPolicy[Any], rng: np.random.Generator) -> None:
        if (inputs := int(np.prod(policy.features.shape)) + policy.bounds.size) > MAX_INPUTS:
            raise InputError(
                f"The linear model takes at most {MAX_INPUTS} numbers of state and action, and {settings.env} has "
                f"{inputs}. Leave out --dynamics.model linear."
            )
        super().__init__(settings, policy, rng)
        self._buffer = TimeBuffer(self._settings.episodes)
        self._collector = EpisodeCollector(self._settings.horizon)
        self._model: LinearGaussianModel | None = None
        self._episodes = 0
        self._record: float | None = None  # The best mean return of the buffer's episodes.
        self._stale = 0  # Episodes since it was set.

    def observe(self, transitions: Transitions) -> None:
        for episode in self._collector.add(transitions):
            self._take(episode)

    def is_ready(self, steps: int) -> bool:
        return self._model is not None

    def roll_out(self, explore: Callable[[Array], Array]) -> list[Transitions]:
        assert self._model is not None
        states, times = self._buffer.sample(self._settings.rollouts, self._rng, self._model.horizon)
        return self._model.rollout(states, times, explore, self._settings.length, self._rng)

    def why_over(self, steps: int) -> str | None:
        stalled = f"no record return in {self._stale} episodes" if self._stale >= self._settings.patience else None
        return super().why_over(steps) or stalled

    def state_dict(self) -> State:
        return {**super().state_dict(), "model": self._model and asdict(self._model)}

    def load_state_dict(self, state: State, /) -> None:
        super().load_state_dict(state)
        self._model = state["model"] and LinearGaussianModel(**state["model"])

    def _take(self, episode: WholeEpisode) -> None:
        settings, buffer = self._settings, self._buffer
        if self._model is not None:
            self._error = self._model.error(episode.states, episode.actions)  # Before the model can have seen it.
        buffer.add(*episode)
        self._episodes += 1
        if buffer.horizon and self._episodes % settings.refit_every == 0:
            self._model = LinearGaussianModel.fit(buffer, window=settings.window, ridge=settings.ridge)
        if self._episodes == settings.episodes and (spread := buffer.start_spread()) > _WIDE_START:
            _log.warning(
                "The linear model needs a nearly fixed start, but the first states of %s vary %.0f%% as much as all "
                "its states. Expect a poor model, and consider leaving out --dynamics.model linear.",
                self._run.env,
                100 * spread,
            )
        if self._next:  # Episodes from before the first rollouts say nothing about whether those help.
            mean = float(buffer.rewards.sum()) / len(buffer)
            self._stale += 1
            if self._record is None or mean > self._record:
                self._record, self._stale = mean, 0
