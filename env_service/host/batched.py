"""FORM_BATCHED: an environment's own batched form, as one slot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from env_service.host.env_group import EnvGroup
from env_service.host.slot import Slot
from env_service.wire.actions import ARRAY_SPACES, check_action, check_actions
from env_service.wire.autoreset import AUTORESET_CODES
from env_service.wire.resets import NOT_STARTED, ResetNeeded
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value


class Batched(EnvGroup):
    """`Slot.ended` means here that the whole batch was abandoned, and waits for its reset."""

    def make(self) -> Any:
        return self.catalog.make_batched(self.request)

    def spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        return self.slots[0].env.single_observation_space, self.slots[0].env.single_action_space

    def describe(self, out: pb.OpenResponse) -> None:
        super().describe(out)
        self._mode = AutoresetMode(self.slots[0].env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        out.autoreset = AUTORESET_CODES[self._mode]

    def reset(self, request: pb.ResetRequest, out: pb.ResetResponse, slots: Sequence[Slot]) -> None:
        slot = slots[0]
        (seed,), options = self.read_reset(request)
        self.changed = True
        if slot.started and isinstance(options, dict) and not np.all(options.get("reset_mask", True)):
            info = slot.reset_part(seed, options)
        else:
            if isinstance(options, dict) and "reset_mask" in options:
                del options["reset_mask"]
            info = slot.reset(seed, options)
        self.results.put_info(info, out.info)

    def step(self, request: pb.StepRequest, out: pb.StepResponse, slots: Sequence[Slot]) -> None:
        slot, env = slots[0], slots[0].env
        if not slot.started or (slot.ended and self._mode == AutoresetMode.DISABLED):
            raise ResetNeeded(NOT_STARTED)
        actions = decode_value(request.action)
        if isinstance(env.single_action_space, ARRAY_SPACES):
            check_actions(env.single_action_space, actions, env.num_envs, bounds=self.strict_actions)
        else:
            check_action(env.action_space, actions, bounds=self.strict_actions)
        self.changed = True
        if slot.ended or request.abandon:
            self.results.put_step(self._start_anew(slot), out)
            return
        result = slot.step(actions)
        self.steps, self.episodes = env.num_envs, int(np.count_nonzero(np.logical_or(result[2], result[3])))
        self.results.put_step(result, out)

    def _start_anew(self, slot: Slot) -> tuple[Any, ...]:
        """The step that truncates an abandoned batch, or the one after it."""
        count, truncating = slot.env.num_envs, not slot.ended
        info: dict[str, Any] = {}
        if not truncating:
            info = slot.reset()
        elif self._mode == AutoresetMode.SAME_STEP:
            final = np.fromiter(iterate(slot.env.observation_space, slot.observation), object, count)
            everyone = np.ones(count, bool)
            info = slot.reset() | {
                "final_obs": final,
                "_final_obs": everyone,
                "final_info": {},
                "_final_info": everyone,
            }
        else:
            slot.ended = True
        return None, np.zeros(count), np.zeros(count, bool), np.full(count, truncating), info
