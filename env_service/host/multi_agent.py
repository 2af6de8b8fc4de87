"""FORM_PARALLEL and FORM_AEC: one PettingZoo game."""

from collections.abc import Sequence
from typing import Any

from gymnasium import Space

from env_service.host.adapters import ParallelAdapter, TurnAdapter
from env_service.host.description import describe_rendering
from env_service.host.env_group import EnvGroup
from env_service.host.single import Single
from env_service.host.slot import Slot
from env_service.wire.actions import check_action
from env_service.wire.errors import InputError
from env_service.wire.resets import NOT_STARTED, ResetNeeded
from env_service.wire.spaces import encode_space
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value, encode_value

_QUERIES = ("state", "observe", "observation_space", "action_space")


class MultiAgent(EnvGroup):
    """What the forms for several agents share."""

    @property
    def game(self) -> Any:
        return self.slots[0].env.game

    def describe(self, out: pb.OpenResponse) -> None:
        game = self.game
        out.env_id = self.catalog.find(self.request).id
        describe_rendering(getattr(game, "metadata", {}), self.slots[0].env.render_mode, out)
        if isinstance(max_cycles := getattr(self.slots[0].env.unwrapped, "max_cycles", None), int):
            encode_value({"max_episode_steps": max_cycles}, out.spec)
        for name in getattr(game, "possible_agents", ()):
            agent = out.possible_agents.add(name=encode_value(name, name="An agent's name"))
            for kind in ("observation_space", "action_space"):
                space = getattr(game, kind)(name)
                encode_space(space, getattr(agent, kind), name=f"{kind}({name!r})", compress=self.compress)
        if isinstance(state_space := getattr(game, "state_space", None), Space):
            encode_space(state_space, out.state_space, name="state_space", compress=self.compress)

    def call(self, request: pb.CallRequest, out: pb.CallResponse, slots: Sequence[Slot]) -> None:
        if request.name not in _QUERIES:
            super().call(request, out, slots)
            return
        arguments = [decode_value(argument) for argument in request.arguments[:1]]
        for slot in slots:
            result = slot.get(request.name)(*arguments)
            if isinstance(result, Space):
                result = encode_space(result, name=request.name).SerializeToString()
            self.results.put(result, out.results.add(), request.name)


class Parallel(MultiAgent, Single):
    def make(self) -> Any:
        return ParallelAdapter(self.catalog.make_game(self.request))

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        slot = slots[0]
        if not slot.started:
            raise ResetNeeded(NOT_STARTED)
        actions, agents = decode_value(request.action), slot.observation[0]
        if not isinstance(actions, dict):
            raise InputError(f"A step takes a dict of actions by agent, not {type(actions).__name__}.")
        if self.request.HasField("seat"):  # a shared world offers an action for every seat
            actions = {agent: actions[agent] for agent in agents}
        for agent in agents:
            if agent in actions:
                check_action(
                    self.game.action_space(agent),
                    actions[agent],
                    name=f"The action of {agent}",
                    bounds=self.strict_actions,
                )
        self.changed = True
        result = slot.step(actions)
        self.steps, self.episodes = 1, int(not slot.observation[0])
        self.results.put_step(result, out)


class TurnBased(MultiAgent, Single):
    def make(self) -> Any:
        return TurnAdapter(self.catalog.make_game(self.request))

    def observation(self) -> Any:
        view = self.slots[0].observation
        return view | {"infos": self.results.plain_infos(view["infos"], depth=1)}

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        slot = slots[0]
        if not slot.started:
            raise ResetNeeded(NOT_STARTED)
        action, view = decode_value(request.action), slot.observation
        agent = view["agent_selection"]
        if agent in view["agents"] and not (view["terminations"][agent] or view["truncations"][agent]):
            check_action(
                self.game.action_space(agent), action, name=f"The action of {agent}", bounds=self.strict_actions
            )
        self.changed = True
        slot.step(action)
        self.steps, self.episodes = 1, int(not slot.observation["agents"])
