"""FORM_SINGLE: one Gymnasium environment."""

from collections.abc import Sequence

from env_service.host.env_group import EnvGroup
from env_service.host.slot import Slot
from env_service.wire.actions import check_action
from env_service.wire.errors import InputError
from env_service.wire.resets import NOT_STARTED, ResetNeeded
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value


class Single(EnvGroup):
    def slot_count(self) -> int:
        if self.request.num_envs > 1:
            raise InputError(f"This form holds one environment, not {self.request.num_envs}.")
        return 1

    def reset(self, request: pb.ResetRequest, out: pb.ResetResponse, slots: Sequence[Slot]) -> None:
        (seed,), options = self.read_reset(request)
        self.changed = True
        self.results.put_info(slots[0].reset(seed, options), out.info)

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        slot = slots[0]
        if not slot.started:
            raise ResetNeeded(NOT_STARTED)
        action = decode_value(request.action)
        check_action(slot.env.action_space, action, bounds=self.strict_actions)
        self.changed = True
        result = slot.step(action)
        self.steps, self.episodes = 1, int(bool(result[2] or result[3]))
        self.results.put_step(result, out)
