"""FORM_VECTOR: independent environments with the autoreset of Gymnasium's SyncVectorEnv."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from env_service.host.failures import ResetFirst
from env_service.host.hosted import Hosted
from env_service.host.slot import Slot
from env_service.wire.actions import check_actions
from env_service.wire.errors import InputError
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value


class Vector(Hosted):
    def slot_count(self) -> int:
        return self.request.num_envs or 1

    def describe(self, out: pb.OpenResponse) -> None:
        self._observation_space, self._action_space = self.spaces()
        for slot in self.slots[1:]:
            if (slot.env.observation_space, slot.env.action_space) != (self._observation_space, self._action_space):
                raise InputError(f"Environment {slot.index} of the vector has other spaces than environment 0.")
        super().describe(out)
        self._mode = out.autoreset = self.request.autoreset or pb.AUTORESET_NEXT_STEP
        self._stacked: Any = create_empty_array(self._observation_space, len(self.slots))

    def observation(self) -> Any:
        observations = [slot.observation for slot in self.slots]
        space = self._observation_space
        if isinstance(space, spaces.Box):
            # The same as `concatenate` when the environments keep to their space, and several times quicker.
            stacked = np.array(observations)
            if stacked.dtype == space.dtype and stacked.shape[1:] == space.shape:
                return stacked
        return concatenate(space, observations, self._stacked)

    def reset(self, request: pb.ResetRequest, out: pb.ResetResponse, slots: Sequence[Slot]) -> None:
        seeds, options = self.read_reset(request)
        mask = request.mask[:] or [True] * len(self.slots)
        if len(mask) != len(self.slots):
            raise InputError(f"The reset mask has {len(mask)} entries for {len(self.slots)} slots.")
        if not all(slot.started or mask[slot.index] for slot in slots):
            raise ResetFirst("The first reset must cover every environment, so it cannot have a reset_mask.")
        self.changed = True

        def reset_one(slot: Slot) -> None:
            if info := slot.reset(seeds[slot.index], options):
                self.put(info, out.slot_infos.add(slot=slot.index).info, "info")

        self.each([slot for slot in slots if mask[slot.index]], reset_one)

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        count = len(self.slots)
        actions, abandoned = decode_value(request.action), set(request.abandon)
        ended = {slot.index for slot in slots if slot.ended}
        if not all(slot.started for slot in slots):
            raise ResetFirst("Call reset() before step().")
        if ended and self._mode == pb.AUTORESET_DISABLED:
            raise ResetFirst('An episode has ended and autoreset is off. Call reset(options={"reset_mask": ...}).')
        if len(slots) == count:  # a replay's actions were checked the first time
            check_actions(self._action_space, actions, count, ignored=ended)
        self.changed = True

        rewards, terminated, truncated = np.zeros(count), np.zeros(count, bool), np.zeros(count, bool)
        same_step = self._mode == pb.AUTORESET_SAME_STEP
        for slot in slots:
            i, entry = slot.index, None
            try:
                if slot.ended:
                    info = slot.reset()
                else:
                    if i in abandoned:
                        info, truncated[i], slot.ended = {}, True, True
                    else:
                        _, rewards[i], terminated[i], truncated[i], info = result = slot.step(actions[i])
                        slot.ended = result[2] or result[3]
                    if slot.ended and same_step:
                        entry = out.slot_infos.add(slot=i)
                        self.put(slot.observation, entry.final_observation, "info['final_obs']")
                        self.put(info, entry.final_info, "info['final_info']")
                        info = slot.reset()
                if info:
                    self.put(info, (out.slot_infos.add(slot=i) if entry is None else entry).info, "info")
            except BaseException as error:
                self.fail(error)

        self.steps, self.episodes = count - len(ended | abandoned), int(np.count_nonzero(terminated | truncated))
        self.put(rewards, out.reward, "reward")
        self.put(terminated, out.terminated, "terminated")
        self.put(truncated, out.truncated, "truncated")
