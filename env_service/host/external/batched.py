"""The agents of Godot processes as one vector environment."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from env_service.host.external.envs import NEEDS_RESET, idle_action, read_options, the_one_role
from env_service.host.external.instance import GameContext, Instance
from env_service.host.external.json_values import row_of, write_batch
from env_service.host.external.protocols.base import AgentResults
from env_service.wire.batches import join
from env_service.wire.errors import InputError, StepwireError
from env_service.wire.resets import AUTORESET_IS_OFF, ResetNeeded

Mask = NDArray[np.bool_]


@dataclass
class _Part:
    instance: Instance
    rows: slice
    size: int
    idle: list[Any]
    """The actions of the agents that are left over."""
    observations: Any = None


class ExternalVectorEnv(VectorEnv[Any, Any, Any]):
    """As many instances as `num_envs` needs, which all step at once.

    The protocol resets only a whole instance, and an agent that is done starts anew by itself. So unless all the agents
    of an instance are reset together, an agent's next episode begins with its latest observation.
    """

    def __init__(
        self,
        game: GameContext,
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.num_envs, self.metadata = num_envs, {"render_modes": [], "autoreset_mode": autoreset_mode}
        self._game, self._mode = game, autoreset_mode
        self._limit = None if max_episode_steps == -1 else max_episode_steps
        first = Instance(game)
        agent, count = the_one_role(first, game.spec.id), len(first.agents)
        self.single_observation_space, self.single_action_space = agent.observation_space, agent.action_space
        self.observation_space = batch_space(agent.observation_space, num_envs)
        self.action_space = batch_space(agent.action_space, num_envs)
        self._idle_action = idle_action(agent)
        self._parts: list[_Part] = []
        with contextlib.ExitStack() as unless_all_fit:
            unless_all_fit.callback(self.close_extras)
            for start in range(0, num_envs, count):
                size = min(count, num_envs - start)
                idle = [self._idle_action] * (count - size)
                self._parts.append(_Part(Instance(game) if start else first, slice(start, start + size), size, idle))
            unless_all_fit.pop_all()
        self._infos: list[dict[str, Any]] = [{}] * num_envs
        self._lengths = np.zeros(num_envs, np.int64)
        self._ended: Mask | None = None
        """The agents that wait for a reset, if any do."""
        self._playing = False

    @property
    def origin(self) -> list[int | None] | None:
        """The seeds with which a new vector repeats the latest whole reset, if there are any."""
        seeds = [part.instance.origin for part in self._parts for _ in range(part.size)]
        return None if None in seeds else seeds

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """An instance takes the seed of its first agent."""
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs)), bool)
        read_options(options, self._game)
        seeds = [None] * self.num_envs if seed is None else seed
        if isinstance(seeds, int | np.integer):
            seeds = range(seeds, seeds + self.num_envs)
        if mask.shape != (self.num_envs,) or not hasattr(seeds, "__len__") or len(seeds) != self.num_envs:
            raise InputError(f"A reset's mask, or its list of seeds, needs {self.num_envs} entries.")
        if not (self._playing or mask.all()):
            raise ResetNeeded("The game has failed, so the next reset must cover every environment.")
        self._playing = False
        self._begin_episodes(mask, seeds)
        self._playing = True
        return self._batch(), self._add_infos({}, np.flatnonzero(mask).tolist())

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], Mask, Mask, dict[str, Any]]:
        if not self._playing:
            raise ResetNeeded(NEEDS_RESET)
        rows, stepping, restarting = write_batch(self.single_action_space, actions), self._parts, self._ended
        if restarting is not None:  # Their step is the reset, whose action and reward count for nothing.
            if self._mode == AutoresetMode.DISABLED:
                raise ResetNeeded(AUTORESET_IS_OFF)
            rows = [self._idle_action if ignored else row for row, ignored in zip(rows, restarting, strict=True)]
            stepping = [part for part in stepping if not restarting[part.rows].all()]

        self._playing = False
        rewards, terminated = self._step_parts(stepping, rows)
        self._lengths += 1
        if restarting is not None:
            rewards[restarting], terminated[restarting] = 0, False
            self._begin_episodes(restarting)
        truncated, finals = self._truncations(terminated), {}
        self._ended = ended if np.count_nonzero(ended := terminated | truncated) else None
        if self._ended is not None and self._mode == AutoresetMode.SAME_STEP:
            finals = self._finals(ended)
            self._begin_episodes(ended)
        self._playing = True
        return self._batch(), rewards, terminated, truncated, self._add_infos(finals, range(self.num_envs))

    def call_agents(self, method: str) -> list[Any]:
        """Call a method of each agent."""
        return [result for part in self._parts for result in part.instance.call(method)[: part.size]]

    def close_extras(self, **_: Any) -> None:
        for part in self._parts:
            part.instance.close()
            self._game.still_busy()

    def _step_parts(self, parts: Sequence[_Part], rows: list[Any]) -> tuple[NDArray[np.float64], Mask]:
        rewards, terminated, failures = np.zeros(self.num_envs), np.zeros(self.num_envs, bool), []
        for part in parts:
            part.instance.send(rows[part.rows] + part.idle)
        for part in parts:  # All are heard even if one fails, so that none is left with an answer on its way.
            try:
                self._take(part, report := part.instance.receive())
            except StepwireError as failure:
                failures.append(failure)
            else:
                rewards[part.rows], terminated[part.rows] = report.rewards[: part.size], report.terminated[: part.size]
        if failures:
            raise failures[0]
        return rewards, terminated

    def _truncations(self, terminated: Mask) -> Mask:
        """An agent at the time limit needs a real reset, and so ends the episodes of its whole instance."""
        if self._limit is None:
            return np.zeros(self.num_envs, bool)
        truncated: Mask = self._lengths >= self._limit
        for part in self._parts if truncated.any() else ():
            if (truncated & ~terminated)[part.rows].any():
                truncated[part.rows] |= ~terminated[part.rows]
        return truncated

    def _begin_episodes(self, mask: Mask, seeds: Sequence[Any] | None = None) -> None:
        whole = [(part, seeds[part.rows.start] if seeds else None) for part in self._parts if all(mask[part.rows])]
        for part, seed in whole:
            part.instance.prepare(seed)
        for part, seed in whole:
            self._take(part, part.instance.reset(seed))
        self._lengths[mask] = 0
        if self._ended is not None:
            self._ended = waiting if np.count_nonzero(waiting := self._ended & ~mask) else None

    def _take(self, part: _Part, report: AgentResults) -> None:
        part.observations = part.instance.read(self.single_observation_space, report.observations[: part.size])
        self._infos[part.rows] = report.infos[: part.size]

    def _finals(self, ended: Mask) -> dict[str, Any]:
        batch, finals = self._batch(), dict[str, Any]()
        for row in ended.nonzero()[0].tolist():
            finals = self._add_info(finals, {"final_obs": row_of(batch, row), "final_info": self._infos[row]}, row)
        return finals

    def _batch(self) -> Any:
        return join(self.single_observation_space, [part.observations for part in self._parts])

    def _add_infos(self, batched: dict[str, Any], rows: Iterable[int]) -> dict[str, Any]:
        for row in rows if any(self._infos) else ():
            for key, value in self._infos[row].items():
                try:
                    batched = self._add_info(batched, {key: value}, row)
                except (ValueError, TypeError):
                    raise TypeError(f"info[{key!r}] must be of one type and shape for all the agents") from None
        return batched
