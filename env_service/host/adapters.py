"""PettingZoo games behind Gymnasium's `reset` and `step`, so that one `Slot` marks and rebuilds every kind."""

from typing import Any

import numpy as np


class Adapter:
    def __init__(self, game: Any) -> None:
        self.game = game
        self.unwrapped = getattr(game, "unwrapped", game)
        self.render_mode = getattr(game, "render_mode", None)
        self.is_bare = self.unwrapped is game
        """Otherwise a wrapper may hold state of its own."""

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self.game if hasattr(self.game, name) else self.unwrapped, name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        setattr(self.unwrapped, name, value)


class ParallelAdapter(Adapter):
    """An observation is (the agents that must act, their observations)."""

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.game.reset(seed=seed, options=options)
        return (self.agents(), observations), infos

    def step(self, actions: Any) -> tuple[Any, ...]:
        observations, *rest = self.game.step(actions)
        return (self.agents(), observations), *rest

    def agents(self) -> Any:
        return list(self.game.agents)


class BatchedAdapter(Adapter):
    """A built-in game's many worlds, in which every seat plays until its world ends."""

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.game.reset(seed=seed, options=options)
        return ({seat: np.ones(self.game.num_worlds, bool) for seat in observations}, observations), infos

    def step(self, actions: Any) -> tuple[Any, ...]:
        observations, rewards, terminated, truncated, infos = self.game.step(actions)
        active = {seat: ~(terminated[seat] | truncated[seat]) for seat in observations}
        return (active, observations), rewards, terminated, truncated, infos


class TurnAdapter(Adapter):
    """An observation is all that an AEC game shows without being asked."""

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Any]:
        self.game.reset(seed=seed, options=options)
        return self._view(), None

    def step(self, action: Any) -> tuple[Any, ...]:
        self.game.step(action)
        return self._view(), None, None, None, None

    def _view(self) -> dict[str, Any]:
        game = self.game
        view = {
            name: getattr(game, name) for name in ("agent_selection", "rewards", "terminations", "truncations", "infos")
        }
        return view | {
            "agents": list(game.agents),
            "cumulative_rewards": game._cumulative_rewards,
            "observation": game.observe(game.agent_selection) if game.agent_selection in game.agents else None,
        }
