"""Keeping to one demonstration for a while, and noting whose advice is taken."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agent_client.errors import InputError
from agent_client.shaping.advice import ActionAdvice, Advice

MAX_SWITCHES = 10_000
"""Switches noted in one episode. An endless episode must not fill memory."""


@dataclass
class _Slot:
    step: int = 0
    following: int = 0  # a demo's number; 0 is the merged set
    remaining: int = 0  # decisions left under `following`
    switches: list[tuple[int, int]] = field(default_factory=list)


class Follower:
    """The advice in force in each slot of a vector environment.

    Each decision goes: `query` the states, choose, `observe` the choice, step, `query` the next states. Call
    `end_episode` after querying an episode's final observation and before querying the next one's first.

    With `follow` = 3, advice that is taken at step 0 is followed at steps 1 to 3. An exploratory action starts nothing.
    """

    def __init__(self, advice: ActionAdvice, num_slots: int = 1) -> None:
        self.advice = advice
        self._slots = [_Slot() for _ in range(num_slots)]

    def query(self, states: ArrayLike) -> Advice:
        """Advise on one state for each slot. Changes nothing."""
        states = np.asarray(states)
        contexts = [slot.following for slot in self._each_slot(len(states))]
        if not any(contexts):
            return self.advice.query(states)
        shape = (len(states), self.advice.num_actions)
        advice = Advice(np.empty(shape, np.float32), np.empty(shape, np.int32))
        for demo in set(contexts):
            rows = np.equal(contexts, demo)
            advice.potentials[rows], advice.demos[rows] = self.advice.query(states[rows], demo)
        return advice

    def observe(self, advice: Advice, actions: ArrayLike, greedy: ArrayLike) -> None:
        """Note one decision in each slot. `greedy` is False where the action was exploratory."""
        rows = len(advice.demos)
        suppliers = np.where(greedy, advice.demos[np.arange(rows), np.asarray(actions)], 0).tolist()
        for slot, demo in zip(self._each_slot(rows), suppliers, strict=True):
            if demo and (not slot.switches or slot.switches[-1][1] != demo) and len(slot.switches) < MAX_SWITCHES:
                slot.switches.append((slot.step, demo))
            slot.step += 1
            if slot.remaining:
                slot.remaining -= 1
            elif demo:
                slot.following, slot.remaining = demo, self.advice.settings.follow
            if not slot.remaining:
                slot.following = 0

    def end_episode(self, slot: int = 0) -> list[tuple[int, int]]:
        """Start the slot afresh. Return the episode's (step, demo) at each change of the supplying demonstration."""
        switches = self._slots[slot].switches
        self._slots[slot] = _Slot()
        return switches

    def state(self) -> dict[str, Any]:
        """What `load_state` needs, as JSON."""
        return {"slots": [asdict(slot) for slot in self._slots]}

    def load_state(self, state: Mapping[str, Any]) -> None:
        if len(state["slots"]) != len(self._slots):
            raise InputError(f"The saved follower has {len(state['slots'])} slots, not {len(self._slots)}.")
        self._slots = [
            _Slot(**{**slot, "switches": [(step, demo) for step, demo in slot["switches"]]}) for slot in state["slots"]
        ]

    def _each_slot(self, rows: int) -> list[_Slot]:
        if len(self._slots) != rows:
            raise InputError(f"Expected one row for each of {len(self._slots)} slots, not {rows}.")
        return self._slots
