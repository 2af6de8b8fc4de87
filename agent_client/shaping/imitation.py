"""The imitation baseline, which learns nothing."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike

from agent_client.shaping.advice import ActionAdvice, Demonstration
from agent_client.shaping.settings import AdviceSettings
from agent_client.shaping.states import Integers


class NearestDemonstration:
    """Takes the action of the closest demonstrated state, measured as the advice measures it."""

    def __init__(self, advice: ActionAdvice) -> None:
        self._advice = advice

    @classmethod
    def fit(
        cls, demonstrations: Sequence[Demonstration], num_actions: int, settings: AdviceSettings | None = None
    ) -> Self:
        return cls(ActionAdvice.fit(demonstrations, num_actions, settings))

    def __call__(self, states: ArrayLike) -> Integers:
        """Return an action for each of a batch of states."""
        # Distances, not potentials: far from every demonstration the potentials all round to 0.
        distances, _ = self._advice.nearest(states)
        actions: Integers = distances.argmin(axis=1)
        return actions
