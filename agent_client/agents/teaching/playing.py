"""Playing many worlds a decision at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent_client.agents.masks import MaskReader, merge_masks
from agent_client.agents.optimiser import NonFiniteError
from agent_client.agents.task import Envs
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.memory import Steps
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.errors import EpisodeLost
from agent_client.replay.records import Array, Indices, Mask


@dataclass(frozen=True)
class Episodes:
    """One for each world."""

    steps: Steps
    """(decisions, worlds, ...)."""
    returns: Array
    lengths: Indices


class EpisodeRunner:
    """The team's reward is the mean of its seats'. A world whose episode ends starts another, so that all can go on.

    Every round begins with a seeded reset, which is why a checkpoint needs no snapshot of the worlds.
    """

    def __init__(self, envs: Envs, controls: Controls) -> None:
        self.envs = envs
        self._controls = controls
        self._raw: Any = None
        self._find_masks = MaskReader(controls, envs.single_action_space)
        self.masks: Mask | None = None
        """For the newest observations."""
        self._rng = np.random.default_rng(0)
        self.clock = np.zeros(envs.num_envs, np.int64)
        self._over = np.zeros(envs.num_envs, bool)
        self.playing = np.ones(envs.num_envs, bool)
        """The worlds that are still in their first episode, which `returns` and `lengths` describe."""
        self.returns = np.zeros(envs.num_envs)
        self.lengths = np.zeros(envs.num_envs, np.int64)

    def begin(self, seeds: Indices) -> None:
        self._raw, info = self.envs.reset(seed=seeds.tolist())
        self.masks, self._rng = self._find_masks(self._raw, info), np.random.default_rng([1, *seeds])
        self.clock, self._over = np.zeros_like(self.clock), np.zeros_like(self._over)
        self.playing = ~self._over
        self.returns, self.lengths = np.zeros_like(self.returns), np.zeros_like(self.lengths)

    def raw_observations(self) -> Any:
        """As the game gives them. Worlds that have ended restart now."""
        if self._over.any():
            self._raw, info = self.envs.reset(options={"reset_mask": self._over})
            self.masks = merge_masks(self._over, self._find_masks(self._raw, info), self.masks)
            self.clock[self._over] = 0
            self._over = np.zeros_like(self._over)
        return self._raw

    def observations(self) -> Array:
        return self._controls.encode(self.raw_observations(), self.clock)

    def advance(self, observations: Array, decisions: Array) -> Steps:
        """Carry out `decisions` for a period, and return that as one entry. Raises `EpisodeLost`.

        Exploration and advice may pick a forbidden action. A random allowed one is then played, and recorded.
        """
        decisions = self._controls.allowed(decisions, self.masks, self._rng)
        masks, next_masks = self._full_masks(), self._full_masks()
        rewards, after = np.zeros(len(decisions)), observations.copy()
        running, terminal = np.ones(len(decisions), bool), np.zeros(len(decisions), bool)
        for tick in range(1, self._controls.period + 1):
            reward, final = self._step(decisions)
            rewards += reward * running
            terminal |= final & running
            closing = running if tick == self._controls.period else running & self._over
            if closing.any():
                after[closing] = self._controls.encode(self._raw, self.clock)[closing]
                next_masks[closing] = self._full_masks()[closing]
                running = running & ~closing
                if not running.any():
                    break
        if not (np.isfinite(rewards).all() and np.isfinite(after).all()):
            raise NonFiniteError("The game gave a non-finite reward or observation, which would spoil the networks.")
        return Steps.of(observations, decisions, rewards, after, terminal, masks=np.hstack([masks, next_masks]))

    def play(self, seeds: Indices, decide: Callable[[Array], Array]) -> Episodes:
        """One episode in each world. `decide` maps joined observations to joined decisions."""
        self.begin(seeds)
        entries = []
        while (live := self.playing).any():
            observations = self.observations()
            entries.append(self.advance(observations, decide(observations)))
            entries[-1].live[0] = live
        return Episodes(Steps.join(entries), self.returns, self.lengths)

    def judge(self, teams: Sequence[TeamNetworks], seeds: Indices) -> Episodes:
        """Every member of `teams` plays each seed greedily. Worlds are numbered by team, then member, then seed."""

        def decide(observations: Array) -> Array:
            grouped = observations.reshape(len(teams), -1, len(seeds), observations.shape[-1])
            masks = [None] * len(teams) if self.masks is None else np.split(self.masks, len(teams))
            parts = zip(teams, grouped, masks, strict=True)
            decisions = [np.concatenate(team.greedy(own, allowed), -1) for team, own, allowed in parts]
            return np.reshape(decisions, (len(observations), -1))

        return self.play(np.resize(seeds, self.envs.num_envs), decide)

    def _full_masks(self) -> Mask:
        width = 2 * self._controls.head.choices * self._controls.uses_masks
        return np.ones((self.envs.num_envs, width), bool) if self.masks is None else self.masks.copy()

    def _step(self, decisions: Array) -> tuple[Array, Mask]:
        raw = self.raw_observations()
        self.envs.step_async(self._controls.actions(raw, self._controls.allowed(decisions, self.masks, self._rng)))
        self._raw, rewards, terminated, truncated, info = self.envs.step_wait()
        self.masks = self._find_masks(self._raw, info)
        if np.any(info.get("episode_lost", False)):
            raise EpisodeLost("A world could not be rebuilt after its server failed.")
        self.clock += 1
        self._over = terminated | truncated | (self.clock >= self._controls.limit)
        reward = rewards.mean(axis=1)
        self.returns += reward * self.playing
        self.lengths += self.playing
        self.playing = self.playing & ~self._over
        return reward, self._over if self._controls.timed else terminated
