"""FORM_VECTOR: independent environments with the autoreset of Gymnasium's SyncVectorEnv."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from env_service.host.env_group import EnvGroup
from env_service.host.infos import InfoWriter
from env_service.host.slot import Slot, all_started
from env_service.wire.actions import check_actions
from env_service.wire.errors import InputError
from env_service.wire.resets import AUTORESET_IS_OFF, FIRST_RESET_IS_WHOLE, NOT_STARTED, ResetNeeded
from env_service.wire.rewards import NUMBERS, with_reward
from env_service.wire.spaces import as_received, decode_space
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value


class Vector(EnvGroup):
    def slot_count(self) -> int:
        return self.request.num_envs or 1

    def describe(self, out: pb.OpenResponse) -> None:
        super().describe(out)
        own = self.spaces()
        for slot in self.slots[1:]:
            theirs = slot.env.observation_space, slot.env.action_space
            # A custom space need not define equality.
            if theirs != own and tuple(map(as_received, theirs)) != tuple(map(as_received, own)):
                raise InputError(f"Environment {slot.index} of the vector has other spaces than environment 0.")
        self._observation_space, self._action_space = decode_space(out.observation_space), own[1]
        self._mode = out.autoreset = self.request.autoreset or pb.AUTORESET_NEXT_STEP
        self._stacked: Any = create_empty_array(self._observation_space, len(self.slots))
        self._rewards = np.zeros(len(self.slots))
        self._objective_dtype = np.float32 if out.HasField("reward_space") else np.float64  # as in MO-Gymnasium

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
            raise ResetNeeded(FIRST_RESET_IS_WHOLE)
        self.changed = True

        infos = InfoWriter(out.slot_infos, self.results, runs=self.request.accept_followers)

        def reset_one(slot: Slot) -> None:
            if info := slot.reset(seeds[slot.index], options):
                infos.add(slot.index, info)

        self.each([slot for slot in slots if mask[slot.index]], reset_one)
        infos.finish()

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        count = len(self.slots)
        actions, abandoned = decode_value(request.action), set(request.abandon)
        ended = ({slot.index for slot in slots if slot.ended} | set(request.restart)) - abandoned
        if not all_started(slots):
            raise ResetNeeded(NOT_STARTED)
        # A replay's request was checked the first time, and one slot that goes astray must not stop the others.
        if not self.replaying:
            if ended and self._mode == pb.AUTORESET_DISABLED:
                raise ResetNeeded(AUTORESET_IS_OFF)
            check_actions(self._action_space, actions, count, ignored=ended, bounds=self.strict_actions)
        self.changed = True

        rewards, terminated, truncated = self._rewards, np.zeros(count, bool), np.zeros(count, bool)
        rewards.fill(0)
        same_step = self._mode == pb.AUTORESET_SAME_STEP
        infos = InfoWriter(out.slot_infos, self.results, runs=self.request.accept_followers)
        for slot in slots:
            i = slot.index
            try:
                if i in ended:
                    info = slot.reset()
                else:
                    if i in abandoned:
                        info, truncated[i], slot.ended = {}, True, True
                    else:
                        _, reward, true_end, cut, info = slot.step(actions[i])
                        if type(reward) is float or isinstance(reward, NUMBERS):
                            rewards[i] = reward
                        else:
                            rewards = self._rewards = with_reward(rewards, i, reward, self._objective_dtype)
                        if true_end or cut:
                            terminated[i], truncated[i], slot.ended = true_end, cut, True
                    if same_step and slot.ended:
                        infos.add_final(i, slot.observation, info)
                        info = slot.reset()
                if info:
                    infos.add(i, info)
            except BaseException as error:
                self.fail(error)
        infos.finish()

        self.steps, self.episodes = count - len(ended | abandoned), int(np.count_nonzero(terminated | truncated))
        self.results.put(rewards, out.reward, "reward")
        self.results.put(terminated, out.terminated, "terminated")
        self.results.put(truncated, out.truncated, "truncated")
