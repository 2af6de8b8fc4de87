"""One environment in one slot, whose values travel just as it takes and gives them. It never resets by itself."""

from collections.abc import Sequence
from typing import Any

from env_service.host.adapters import ParallelAdapter, TurnAdapter
from env_service.host.env_group import EnvGroup
from env_service.host.layouts.games import MultiAgent
from env_service.host.slot import Slot
from env_service.wire.actions import check_action
from env_service.wire.errors import InputError
from env_service.wire.v1 import environment_pb2 as pb


class Single(EnvGroup):
    """FORM_SINGLE."""

    def slot_count(self) -> int:
        if self.request.num_envs > 1:
            raise InputError(f"This form holds one environment, not {self.request.num_envs}.")
        return 1

    def reset(self, request: pb.ResetRequest, out: pb.ResetResponse, slots: Sequence[Slot]) -> None:
        (seed,), options = self.read_reset(request, 1)
        self.changed = True
        self.results.put_info(slots[0].reset(seed, options), out.info)

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        action = self._checked(self.read_action(request, slots), slots[0])
        self.changed = True
        result = slots[0].step(action)
        self.steps, self.episodes = 1, int(self._ends(result))
        self._put(result, out)

    def _checked(self, action: Any, slot: Slot) -> Any:
        check_action(slot.env.action_space, action, bounds=self.strict_actions)
        return action

    def _ends(self, result: Sequence[Any]) -> bool:
        return bool(result[2] or result[3])

    def _put(self, result: Sequence[Any], out: pb.StepResponse) -> None:
        self.results.put_step(result, out)


class _Game(MultiAgent, Single):
    def _check_agent(self, agent: Any, action: Any) -> None:
        check_action(self.game.action_space(agent), action, name=f"The action of {agent}", bounds=self.strict_actions)


class Parallel(_Game):
    """FORM_PARALLEL."""

    def make(self) -> Any:
        return ParallelAdapter(self.catalog.make_game(self.request))

    def _checked(self, action: Any, slot: Slot) -> Any:
        agents = slot.observation[0]
        if not isinstance(action, dict):
            raise InputError(f"A step takes a dict of actions by agent, not {type(action).__name__}.")
        if self.request.HasField("seat"):  # a shared world offers an action for every seat
            action = {agent: action[agent] for agent in agents}
        for agent in agents:
            if agent in action:
                self._check_agent(agent, action[agent])
        return action

    def _ends(self, result: Sequence[Any]) -> bool:
        return not result[0][0]


class TurnBased(_Game):
    """FORM_AEC."""

    def make(self) -> Any:
        return TurnAdapter(self.catalog.make_game(self.request))

    def observation(self) -> Any:
        view = self.slots[0].observation
        return view | {"infos": self.results.plain_infos(view["infos"], depth=1)}

    def _checked(self, action: Any, slot: Slot) -> Any:
        view, agent = slot.observation, slot.observation["agent_selection"]
        if agent in view["agents"] and not (view["terminations"][agent] or view["truncations"][agent]):
            self._check_agent(agent, action)
        return action

    def _ends(self, result: Sequence[Any]) -> bool:
        return not result[0]["agents"]

    def _put(self, result: Sequence[Any], out: pb.StepResponse) -> None:
        """The observation says it all."""
