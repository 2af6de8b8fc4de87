"""An instance as a Gymnasium environment, and as a PettingZoo game."""

import copy
import itertools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium import Space
from pettingzoo import ParallelEnv

from env_service.host.external.errors import GameLost
from env_service.host.external.instance import GameContext, Instance
from env_service.host.external.json_values import dump, row_of, write_value
from env_service.host.external.protocols.base import AgentResults, AgentSpaces
from env_service.host.failures import NotOffered
from env_service.wire.batches import zero_of
from env_service.wire.errors import InputError
from env_service.wire.resets import ResetNeeded

NEEDS_RESET = "The episode is over. Call reset() before step()."


def idle_action(agent: AgentSpaces) -> Any:
    """For an agent that nobody plays: the game wants an action for each."""
    return write_value(agent.action_space, zero_of(agent.action_space))


def the_one_role(instance: Instance, env_id: str) -> AgentSpaces:
    """What all the agents are, in a game that has one policy."""
    first, *others = instance.agents
    if any(other is not first and other != first for other in others):
        instance.close()
        policies = ", ".join(dict.fromkeys(agent.policy for agent in instance.agents))
        raise NotOffered(
            f"{env_id} has agents with different policy names or spaces ({policies}), so they are seats of one game. "
            "Open it with make_parallel, or train it with maddpg."
        )
    return first


def read_options(options: Any, game: GameContext) -> Any:
    if options and game.spec.protocol != "http":
        raise InputError(f"A {game.spec.protocol} game takes no reset options.")
    try:
        dump(options)
    except TypeError as error:
        raise InputError(f"The reset options must be plain JSON: {error}.") from None
    return options


class _Episodes:
    """What both forms do with their one instance."""

    def __init__(self, game: GameContext, *, render: bool = False) -> None:
        self._game, self._instance = game, Instance(game, render=render)
        self._playing = self._sent = False
        self._lost: GameLost | None = None

    @property
    def origin(self) -> int | None:
        """See `Instance.origin`."""
        return self._instance.origin

    def prepare_reset(self, seed: int | None) -> None:
        """With `begin_step`, this lets a vector keep all its instances busy."""
        self._playing = False
        self._instance.prepare(seed)

    def begin_step(self, action: Any) -> None:
        if self._playing and not self._sent:
            self._instance.send(self._write(action))
            self._sent = True

    def call_agents(self, method: str) -> list[Any]:
        """Call a method of each agent of a Godot game."""
        return self._instance.call(method)

    def close(self) -> None:
        self._instance.close()

    def _reset(self, seed: int | None, options: Any) -> tuple[Any, AgentResults]:
        options = read_options(options, self._game)
        self._playing, self._lost = False, None
        observation = self._read(report := self._instance.reset(seed, options))
        self._playing = True
        return observation, report

    def _step(self, action: Any) -> tuple[Any, AgentResults]:
        """The caller sets `_playing` again if the episode goes on."""
        if not self._playing:
            raise self._lost or ResetNeeded(NEEDS_RESET)
        self.begin_step(action)
        self._playing = self._sent = False
        try:
            return self._read(report := self._instance.receive()), report
        except GameLost as lost:
            self._lost = lost
            raise

    @abstractmethod
    def _write(self, action: Any) -> list[Any]:
        """A JSON value for each agent."""

    @abstractmethod
    def _read(self, report: AgentResults) -> Any:
        """The observation."""


class ExternalEnv(_Episodes, gymnasium.Env[Any, Any]):
    """The first agent of an instance. Any others take the action 0."""

    def __init__(self, game: GameContext, render_mode: str | None = None) -> None:
        super().__init__(game, render=render_mode is not None)
        modes = ["rgb_array"] if game.spec.frame_shape else []
        self.metadata, self.render_mode = {"render_modes": modes, "render_fps": game.spec.render_fps}, render_mode
        agent = the_one_role(self._instance, game.spec.id)
        self.observation_space, self.action_space, _ = copy.deepcopy(agent)
        self.idle_agents = len(self._instance.agents) - 1
        self._idle = [idle_action(agent)] * self.idle_agents

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, report = self._reset(seed, options)
        super().reset(seed=self.origin)  # for the wrappers that draw from `np_random`
        return observation, report.infos[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, report = self._step(action)
        self._playing = not (report.terminated[0] or report.truncated[0])
        return observation, report.rewards[0], report.terminated[0], report.truncated[0], report.infos[0]

    def render(self) -> Any:
        if self.render_mode and self._instance.frame is None:
            raise InputError(f'{self._game.spec.id} has sent no `frame`, though each reply asks for one with "render".')
        return self._instance.frame

    def _write(self, action: Any) -> list[Any]:
        return [write_value(self.action_space, action), *self._idle]

    def _read(self, report: AgentResults) -> Any:
        return row_of(self._instance.read(self.observation_space, report.observations[:1]), 0)


class ExternalParallelEnv(_Episodes, ParallelEnv):  # type: ignore[misc]
    """Each agent is a seat. One that is done leaves, and takes the action 0 until the last has left."""

    def __init__(self, game: GameContext, max_cycles: int | None = None) -> None:
        super().__init__(game)
        self.metadata, self.render_mode = {"name": game.spec.id, "render_modes": []}, None
        self.max_cycles = max_cycles or game.spec.max_episode_steps
        numbers: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)
        self._seats = {f"{agent.policy}_{next(numbers[agent.policy])}": agent for agent in self._instance.agents}
        self._idle = {seat: idle_action(agent) for seat, agent in self._seats.items()}
        self.possible_agents = list(self._seats)
        self.agents: list[str] = []
        self._cycles = 0

    def observation_space(self, agent: str) -> Space[Any]:
        return self._seats[agent].observation_space

    def action_space(self, agent: str) -> Space[Any]:
        return self._seats[agent].action_space

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self.agents, self._cycles = self.possible_agents.copy(), 0
        observations, report = self._reset(seed, options)
        return observations, self._by_seat(report.infos)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        observations, report = self._step(actions)
        self._cycles += 1
        rewards, terminated, infos = map(self._by_seat, (report.rewards, report.terminated, report.infos))
        truncated = dict.fromkeys(self.agents, 0 < (self.max_cycles or 0) <= self._cycles)
        self.agents = [seat for seat in self.agents if not (terminated[seat] or truncated[seat])]
        self._playing = bool(self.agents)
        return observations, rewards, terminated, truncated, infos

    def render(self) -> None:
        return None

    def _write(self, action: Any) -> list[Any]:
        if missing := [seat for seat in self.agents if seat not in action]:
            raise InputError(f"The step has no action for {', '.join(missing)}.")
        chosen = {seat: write_value(self.action_space(seat), action[seat]) for seat in self.agents}
        return list((self._idle | chosen).values())

    def _read(self, report: AgentResults) -> Any:
        rows = self._by_seat(report.observations).items()
        return {seat: row_of(self._instance.read(self.observation_space(seat), [row]), 0) for seat, row in rows}

    def _by_seat(self, column: Sequence[Any]) -> dict[str, Any]:
        """For the seats that are still in the game."""
        values = dict(zip(self._seats, column, strict=True))
        return {seat: values[seat] for seat in self.agents}
