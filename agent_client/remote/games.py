"""Remote games with several agents, as PettingZoo's `ParallelEnv` and `AECEnv`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium import Space
from pettingzoo import AECEnv, ParallelEnv

from agent_client.errors import EpisodeLost
from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.description import show_warnings
from agent_client.remote.dialer import Dialer
from agent_client.remote.episodes import EpisodeCounter
from agent_client.remote.replicas import Replicas
from agent_client.remote.results import every, only
from agent_client.remote.session import Session
from agent_client.remote.snapshot import Snapshot, reopen, take
from env_service.wire.spaces import decode_space
from env_service.wire.tensors import Budget
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1 import value_pb2
from env_service.wire.values import decode_dict, decode_value, parse


class RemoteGame:
    """What every remote game with several agents has."""

    def __init__(self, session: Session, worlds: int = 1) -> None:
        opened, budget = session.opened, Budget()
        show_warnings(opened)
        self.stats = session.stats
        self.metadata = decode_dict(opened.metadata, budget, name="The metadata")
        self.render_mode = opened.render_mode or None
        self.max_cycles: int | None = decode_dict(opened.spec, budget, name="The spec").get("max_episode_steps")
        agents = {decode_value(agent.name): agent for agent in opened.possible_agents}
        self.observation_spaces = {name: decode_space(each.observation_space, budget) for name, each in agents.items()}
        self.action_spaces = {name: decode_space(each.action_space, budget) for name, each in agents.items()}
        if agents:
            self.possible_agents = list(agents)
        if opened.HasField("state_space"):
            self.state_space = decode_space(opened.state_space, budget)
        self._session = session
        self._counter = EpisodeCounter(self, session, worlds)

    def observation_space(self, agent: Any) -> Space[Any]:
        return self._space("observation_space", self.observation_spaces, agent)

    def action_space(self, agent: Any) -> Space[Any]:
        return self._space("action_space", self.action_spaces, agent)

    def state(self) -> Any:
        return self.call("state")

    def render(self) -> Any:
        return self._unpack(self._session.exchange(requests.render()).render.frames)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method on the server, or read an attribute that is not one. The operator must allow the name."""
        return self._unpack(self._session.exchange(requests.call(name, args, kwargs)).call.results)

    def set_attr(self, name: str, value: Any) -> None:
        self._session.exchange(requests.set_attr(name, [value] * self._session.journal.slots))

    def snapshot(self) -> Snapshot:
        """Capture this moment. It costs no round trip."""
        return take([self._session])

    def restore(self, snapshot: Snapshot) -> Any:
        """Go to a snapshot's moment and return its observations, or raise SnapshotError and stay as before."""
        (self._session,), _ = reopen(snapshot, [self._session])
        observation = self._session.observation
        return self._see(observation) if observation.WhichOneof("kind") else None

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _see(self, observation: value_pb2.Value) -> Any:
        """Take in what the server shows, and return the observations in it."""
        raise NotImplementedError

    def _step(self, action: Any) -> pb.StepResponse:
        try:
            return self._session.exchange(requests.step(action)).step
        except EpisodeLost:
            self._counter.lose()
            raise

    def _count(self, rewards: dict[Any, Any], ended: Any, skipped: Any = False) -> None:
        """A game's return is the mean of its agents' returns."""
        if self._counter.is_watched:
            worlds, agents = len(ended), len(self.action_spaces) or len(rewards)
            shares = (np.reshape(each, (worlds, -1)).sum(axis=1) / agents for each in rewards.values())
            self._counter.step(sum(shares, np.zeros(worlds)), ended, skipped)

    def _unpack(self, values: Sequence[value_pb2.Value]) -> Any:
        return only(values)

    def _space(self, query: str, known: dict[Any, Space[Any]], agent: Any) -> Space[Any]:
        """A game that makes its agents as it goes is asked for each one's spaces."""
        if agent not in known:
            result = self._session.exchange(requests.call(query, [agent], {})).call.results[:1]
            known[agent] = decode_space(parse(value_pb2.Space, only(result)))
        return known[agent]


class RemoteParallelEnv(RemoteGame, ParallelEnv[Any, Any, Any]):  # type: ignore[misc]  # PettingZoo ships no types
    """Made by `agent_client.make_parallel`."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        result = self._session.exchange(requests.reset([seed], options)).reset
        self._counter.reset()
        return self._see(result.observation), decode_value(result.info)

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Raises EpisodeLost if the episode did not survive the loss of its worker or server."""
        result = self._step(actions)
        observations = self._see(result.observation)
        rewards, terminated, truncated, infos = every([result.reward, result.terminated, result.truncated, result.info])
        self._count(rewards, [not self.agents])
        return observations, rewards, terminated, truncated, infos

    def _see(self, observation: value_pb2.Value) -> Any:
        self.agents, observations = decode_value(observation)
        return observations


class RemoteAECEnv(RemoteGame, AECEnv[Any, Any, Any]):  # type: ignore[misc]  # PettingZoo ships no types
    """Made by `agent_client.make_aec`. A turn is one round trip, because it brings the next agent's observation."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._see(self._session.exchange(requests.reset([seed], options)).reset.observation)
        self._counter.reset()

    def step(self, action: Any) -> None:
        """Raises EpisodeLost if the episode did not survive the loss of its worker or server."""
        self._see(self._step(action).observation)
        self._count(self.rewards, [not self.agents])

    def observe(self, agent: Any) -> Any:
        if agent in getattr(self, "agents", ()) and agent == self.agent_selection:
            return decode_value(self._view)["observation"]  # afresh, since the caller may have changed the last one
        return self.call("observe", agent)

    def _see(self, observation: value_pb2.Value) -> Any:
        self._view, view = observation, decode_dict(observation, name="The state of the turn")
        self.agents, self.agent_selection = view["agents"], view["agent_selection"]
        self.rewards, self._cumulative_rewards = view["rewards"], view["cumulative_rewards"]
        self.terminations, self.truncations, self.infos = view["terminations"], view["truncations"], view["infos"]
        return view["observation"]


def make_parallel(
    env_id: str, *, server: str | Sequence[str] | None = None, connection: Connection | None = None, **env_kwargs: Any
) -> RemoteParallelEnv:
    """Open a game that behaves like `pettingzoo.make("parallel", env_id, **env_kwargs)`. See `make` for the rest."""
    open_request = requests.open_request(env_id, pb.FORM_PARALLEL, (), env_kwargs)
    return RemoteParallelEnv(Session(Dialer(open_request, Replicas(server, env_id), connection or Connection())))


def make_aec(
    env_id: str, *, server: str | Sequence[str] | None = None, connection: Connection | None = None, **env_kwargs: Any
) -> RemoteAECEnv:
    """Open a game that behaves like `pettingzoo.make("aec", env_id, **env_kwargs)`. See `make` for the rest."""
    open_request = requests.open_request(env_id, pb.FORM_AEC, (), env_kwargs)
    return RemoteAECEnv(Session(Dialer(open_request, Replicas(server, env_id), connection or Connection())))
