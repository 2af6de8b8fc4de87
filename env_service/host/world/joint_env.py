"""The game of a shared world: it joins the seats' requests into one, and splits the result among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from env_service.host.catalog import Catalog
from env_service.host.session import WorkerSession
from env_service.host.world.seat import WorldSeat, make_seats
from env_service.wire.actions import check_action, check_actions
from env_service.wire.batches import stack, unstack
from env_service.wire.errors import InputError
from env_service.wire.lost import lost_step
from env_service.wire.plain import encode_nearest
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.v1.world_pb2 import WorldRules
from env_service.wire.values import decode_value


class Refused(Exception):
    """The game answered with an error."""

    def __init__(self, response: pb.SessionResponse) -> None:
        super().__init__(response.error.message)
        self.response = pb.SessionResponse(error=response.error)


@dataclass
class SeatStep:
    """One seat's part of a step. For a batch of worlds, each is a batch."""

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]

    @property
    def ends(self) -> bool:
        return bool(np.all(np.logical_or(self.terminated, self.truncated)))


class JointEnv:
    def __init__(
        self, catalog: Catalog, open_request: pb.OpenRequest, rules: WorldRules, busy: Callable[[], None]
    ) -> None:
        self.batched = open_request.form == pb.FORM_PARALLEL_VECTOR
        self.count = open_request.num_envs or 1
        self.warnings: list[str] = []
        """All that the game's session has given. Each seat is told them once."""
        self.session = WorkerSession(catalog, busy)
        try:
            self.opened = self.ask(pb.SessionRequest(open=open_request)).open
            assert self.session.group is not None
            self.seats = make_seats(self.session.group.slots[0].env.game, rules)
        except BaseException:
            self.session.close()
            raise
        self._permissions = catalog.permissions
        self._compress = open_request.accept_lz4
        self.observations: dict[str, Any] = {}
        self.infos: dict[str, Any] = {}
        self.active: dict[str, NDArray[np.bool_]] = {}
        """For each seat, the worlds in which it must act."""
        self.stop()

    @property
    def over(self) -> NDArray[np.bool_]:
        return np.asarray(~np.any(list(self.active.values()), axis=0))

    def must_act(self, seat: str) -> bool:
        """A batch moves in lock step, so each of its seats takes part in every turn."""
        return self.batched or bool(self.active[seat][0])

    def stop(self) -> None:
        self.active = {name: np.zeros(self.count, bool) for name in self.seats}

    def ask(self, request: pb.SessionRequest) -> pb.SessionResponse:
        response = self.session.respond(request)
        self.warnings += response.warnings
        if response.HasField("error"):
            raise Refused(response)
        return response

    def check(self, seat: WorldSeat, request: pb.SessionRequest) -> None:
        """A seat's mistake must come back to it alone, and so be found before the turn."""
        if request.HasField("reset"):
            self._permissions.check_arguments(decode_value(request.reset.options), "option")
            seeds = [decode_value(seed) for seed in request.reset.seeds]
            if len(seeds) not in (0, self.count) or len(request.reset.mask) not in (0, self.count):
                raise InputError(f"A reset needs a seed and a mask entry for each of {self.count} worlds, or none.")
            if not all(seed is None or (isinstance(seed, int) and seed >= 0) for seed in seeds):
                raise InputError("A seed must be None or a whole number, 0 or more.")
        elif self.batched:
            actions = unstack(seat.action_space, decode_value(request.step.action))
            idle = np.flatnonzero(~self.active[seat.name])
            check_actions(seat.action_space, actions, self.count, ignored=idle, bounds=self._permissions.strict_actions)
        else:
            check_action(seat.action_space, decode_value(request.step.action), bounds=self._permissions.strict_actions)

    def joint_reset(self, requests: Mapping[str, pb.SessionRequest]) -> pb.SessionRequest:
        """The first seat that gives seeds, or options, decides them. The narrowest mask is that of the ended worlds."""
        asked = [requests[name].reset for name in self.seats if name in requests]
        joint = pb.ResetRequest(mask=min((each.mask[:] for each in asked if each.mask), key=sum, default=()))
        joint.seeds.extend(next((each.seeds for each in asked if any(map(_is_set, each.seeds))), ()))
        joint.options.CopyFrom(next((each.options for each in asked if _is_set(each.options)), Value()))
        return pb.SessionRequest(reset=joint)

    def joint_actions(self, requests: Mapping[str, pb.SessionRequest]) -> dict[str, Any]:
        actions = {}
        for name, seat in self.seats.items():
            if name in requests and requests[name].HasField("step"):
                actions[name] = decode_value(requests[name].step.action)
            elif self.batched:
                actions[name] = stack(seat.action_space, [seat.default_action] * self.count)
            else:
                actions[name] = seat.default_action
        return actions

    @staticmethod
    def joint_step(actions: dict[str, Any]) -> pb.SessionRequest:
        request = pb.SessionRequest()
        encode_nearest(actions, request.step.action, name="action")
        return request

    def see(self, observation: Value, infos: Value) -> None:
        agents, self.observations = decode_value(observation)
        self.active = agents if self.batched else {name: np.array([name in agents]) for name in self.seats}
        self.infos = decode_value(infos) or {}

    def outcomes(self, result: pb.StepResponse) -> dict[str, SeatStep]:
        self.see(result.observation, result.info)
        rewards, terminated, truncated = map(decode_value, (result.reward, result.terminated, result.truncated))
        outcomes = {}
        for name in self.seats.keys() & terminated.keys():
            ends = terminated[name], truncated[name]
            if self.batched:  # an agent that leaves early stays at the table until its world ends
                ends = self.over & (ends[0] | ~ends[1]), self.over & ends[1]
            outcomes[name] = SeatStep(self.observations.get(name), rewards.get(name, 0), *ends, self.info(name))
        return outcomes

    def info(self, seat: str) -> dict[str, Any]:
        info = dict(self.infos.get(seat, {}))
        if self.batched and (~self.active[seat] & ~self.over).any():
            info["active"] = self.active[seat]
        return info

    def lost_response(self, observation: Any) -> pb.SessionResponse:
        """What a seat gets for a step in an episode that has ended without it."""
        return self.step_response(SeatStep(*lost_step(observation, self.count if self.batched else None)))

    def reset_response(self, seat: str) -> pb.SessionResponse:
        out = pb.SessionResponse()
        encode_nearest(self.observations[seat], out.reset.observation, name="observation", compress=self._compress)
        encode_nearest(self.info(seat), out.reset.info, name="info")
        return out

    def step_response(self, outcome: SeatStep) -> pb.SessionResponse:
        out = pb.SessionResponse()
        for name, value in vars(outcome).items():
            encode_nearest(value, getattr(out.step, name), name=name, compress=self._compress)
        return out


def _is_set(value: Value) -> bool:
    return value.WhichOneof("kind") is not None
