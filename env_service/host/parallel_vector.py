"""FORM_PARALLEL_VECTOR: many worlds of a parallel game, as a slot each or in the game's own batched form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from env_service.host.adapters import BatchedAdapter, ParallelAdapter
from env_service.host.multi_agent import MultiAgent
from env_service.host.results import ResultWriter
from env_service.host.slot import Slot, all_started
from env_service.wire.actions import check_actions
from env_service.wire.batches import stack, unstack, zero_of
from env_service.wire.errors import InputError
from env_service.wire.resets import NOT_STARTED, WORLD_IS_OVER, ResetNeeded
from env_service.wire.rewards import NUMBERS, with_reward
from env_service.wire.spaces import decode_space
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value


class _Worlds(MultiAgent):
    @property
    def count(self) -> int:
        return self.request.num_envs or 1

    def read_world_reset(self, request: pb.ResetRequest, slots: Sequence[Slot]) -> tuple[list[Any], Any, list[bool]]:
        """Return a seed for each world, the options and the mask."""
        seeds = [decode_value(seed) for seed in request.seeds] or [None] * self.count
        mask = request.mask[:] or [True] * self.count
        if len(seeds) != self.count or len(mask) != self.count:
            raise InputError(f"A reset of {self.count} worlds got {len(seeds)} seeds and a mask of {len(mask)}.")
        if not all(mask) and not all_started(slots):
            raise ResetNeeded("The first reset must cover every world, so it cannot have a reset_mask.")
        return seeds, self.read_options(request), mask

    def read_actions(self, request: pb.StepRequest, slots: Sequence[Slot]) -> dict[Any, Any]:
        if not all_started(slots):
            raise ResetNeeded(NOT_STARTED)
        actions, agents = decode_value(request.action), self.game.possible_agents
        if not isinstance(actions, dict) or set(actions) != set(agents):
            raise InputError(f"A step takes a dict with a batch of actions for each of {agents}.")
        return actions


class SeparateWorlds(_Worlds):
    """`Slot.ended` means here that the world was abandoned."""

    def slot_count(self) -> int:
        return self.count

    def make(self) -> Any:
        adapter = ParallelAdapter(self.catalog.make_game(self.request))
        if not getattr(adapter.game, "possible_agents", None):
            raise InputError(f"{self.request.env_id} has no possible_agents, so its worlds cannot be stacked.")
        return adapter

    def describe(self, out: pb.OpenResponse) -> None:
        super().describe(out)
        agents = zip(self.game.possible_agents, out.possible_agents, strict=True)
        self._received = {name: (decode_space(a.observation_space), decode_space(a.action_space)) for name, a in agents}
        self._rewards = {agent: np.zeros(self.count) for agent in self._received}

    def observation(self) -> Any:
        active, observations = {}, {}
        for agent, (space, _) in self._received.items():
            rows = [slot.observation[1].get(agent) for slot in self.slots]
            observations[agent] = stack(space, [zero_of(space) if row is None else row for row in rows])
            active[agent] = np.array([agent in slot.observation[0] and not slot.ended for slot in self.slots])
        return active, observations

    def reset(self, request: pb.ResetRequest, out: pb.ResetResponse, slots: Sequence[Slot]) -> None:
        seeds, options, mask = self.read_world_reset(request, slots)
        infos = _Infos(self.game.possible_agents, self.count, self.results)
        self.changed = True
        chosen = [slot for slot in slots if mask[slot.index]]
        self.each(chosen, lambda slot: infos.add(slot.reset(seeds[slot.index], options), slot.index))
        self.results.put_info(infos.by_agent, out.info)

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        actions, abandoned = self.read_actions(request, slots), set(request.abandon)
        playing = [slot for slot in slots if slot.index not in abandoned]
        if not self.replaying and any(slot.ended or not slot.observation[0] for slot in playing):
            raise ResetNeeded(WORLD_IS_OVER)
        for agent in actions:
            space = self.game.action_space(agent)
            actions[agent] = unstack(self._received[agent][1], actions[agent])
            idle = set(range(self.count)) - {slot.index for slot in playing if agent in slot.observation[0]}
            check_actions(space, actions[agent], self.count, ignored=idle, bounds=self.strict_actions)
        self.changed = True

        rewards = self._rewards = {agent: np.zeros_like(self._rewards[agent]) for agent in actions}
        ends = [{agent: np.zeros(self.count, bool) for agent in actions} for _ in range(2)]
        infos = _Infos(self.game.possible_agents, self.count, self.results)

        def step_one(slot: Slot) -> None:
            result: tuple[Any, ...]
            if slot.index in abandoned:
                slot.ended, result = True, ({}, {}, dict.fromkeys(actions, True), {})
            else:
                result = slot.step({agent: actions[agent][slot.index] for agent in slot.observation[0]})[1:]
            for agent, reward in result[0].items():
                if isinstance(reward, NUMBERS):
                    rewards[agent][slot.index] = reward
                else:
                    rewards[agent] = with_reward(rewards[agent], slot.index, reward)
            for column, values in zip(ends, result[1:3], strict=True):
                for agent, value in values.items():
                    column[agent][slot.index] = value
            infos.add(result[3], slot.index)

        self.each(slots, step_one)
        self.steps, self.episodes = len(playing), sum(not slot.observation[0] for slot in playing)
        self.results.put_step((None, rewards, *ends, infos.by_agent), out)


class BatchedWorlds(_Worlds):
    """`Slot.ended` means here that all the worlds were abandoned."""

    def make(self) -> Any:
        return BatchedAdapter(self.catalog.make_batched_game(self.request))

    def describe(self, out: pb.OpenResponse) -> None:
        super().describe(out)
        out.own_batch = True

    def observation(self) -> Any:
        active, observations = self.slots[0].observation
        return {seat: flags & (not self.slots[0].ended) for seat, flags in active.items()}, observations

    def reset(self, request: pb.ResetRequest, out: pb.ResetResponse, slots: Sequence[Slot]) -> None:
        seeds, options, mask = self.read_world_reset(request, slots)
        seed = seeds if request.seeds else None
        self.changed = True
        if all(mask):
            infos = slots[0].reset(seed, options)
        else:
            infos = slots[0].reset_part(seed, (options or {}) | {"reset_mask": np.array(mask)})
        self.results.put_info(infos, out.info)

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        slot, actions = slots[0], self.read_actions(request, slots)
        if request.abandon:
            self.changed = slot.ended = True
            columns = [{seat: np.full(self.count, value) for seat in actions} for value in (0.0, False, True)]
            self.results.put_step((None, *columns, {seat: {} for seat in actions}), out)
            return
        if slot.ended or not all(flags.all() for flags in slot.observation[0].values()):
            raise ResetNeeded(WORLD_IS_OVER)
        for seat, batch in actions.items():
            check_actions(self.game.action_space(seat), batch, self.count, bounds=self.strict_actions)
        self.changed = True
        result = slot.step(actions)
        self.steps, self.episodes = self.count, self.count - int(next(iter(slot.observation[0].values())).sum())
        self.results.put_step(result, out)


class _Infos(VectorEnv[Any, Any, Any]):
    """Batches each agent's infos as a vector environment does."""

    def __init__(self, agents: Sequence[Any], count: int, results: ResultWriter) -> None:
        self._results = results
        self.num_envs = count
        self.by_agent: dict[Any, Any] = {agent: {} for agent in agents}

    def add(self, infos: dict[Any, Any], index: int) -> None:
        for key, info in self._results.plain_infos(infos).items():
            self._add_info(self.by_agent.setdefault(key, {}), info if isinstance(info, dict) else {"": info}, index)
