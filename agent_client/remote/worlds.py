"""Many worlds of a parallel game, stepped in one message."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.games import RemoteGame
from agent_client.remote.observations import Observations
from agent_client.remote.replicas import Replicas
from agent_client.remote.results import every
from agent_client.remote.session import Session
from agent_client.remote.shards import Piece, Shards
from agent_client.remote.snapshot import Snapshot, reopen, take
from agent_client.remote.splitting import open_split
from env_service.wire.actions import check_actions, check_agents
from env_service.wire.batches import unstack
from env_service.wire.lost import lost_info
from env_service.wire.resets import FIRST_RESET_IS_WHOLE, WORLD_IS_OVER, ResetNeeded
from env_service.wire.rewards import widened
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value

ByAgent = dict[Any, Any]


class RemoteParallelVectorEnv(RemoteGame):
    """Made by `agent_client.make_parallel_vec`: the parallel interface, with a leading world axis on every array.

    Each dict has every possible agent. Spaces describe one world. Nothing resets by itself: once a world has ended,
    `reset(options={"reset_mask": ended})` comes before the next step.

    A world whose episode is lost reports a truncation, reward 0, its last true observations, and
    `infos[agent]["episode_lost"]`. A learner must not store that step.
    """

    def __init__(self, sessions: Sequence[Session]) -> None:
        self._shards = Shards(sessions)
        self.num_worlds = self._shards.spans[-1].stop
        super().__init__(sessions[0], self.num_worlds)
        self.active = {agent: np.zeros(self.num_worlds, bool) for agent in self.possible_agents}
        """For each agent, the worlds in which it must act. Its other actions are ignored."""
        flag: spaces.Space[Any] = spaces.Box(0, 1, (), np.bool_)
        flags = spaces.Dict([(agent, flag) for agent in self.possible_agents])
        self._observations = Observations(spaces.Tuple((flags, spaces.Dict(list(self.observation_spaces.items())))))

    def reset(
        self, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """World i gets seed + i. The observations are those of all the worlds, reset or not."""
        mask, seeds = requests.reset_mask(options, self.num_worlds), requests.spread_seed(seed, self.num_worlds)
        if not self._observations.started and not mask.all():
            raise ResetNeeded(FIRST_RESET_IS_WHOLE)
        options = requests.without_mask(options) or None
        asked = [requests.reset(seeds[span], options, mask[span].tolist()) for span in self._shards.spans]
        pieces = self._shards.exchange(asked)
        self._counter.reset(mask)
        # Until a step reports them, lost worlds go on showing what they showed.
        lost = self._shards.lost() & ~mask
        self.active, observations = self._observations.see([result.observation for result, _ in pieces], lost)
        return observations, self._join([decode_value(result.info) for result, _ in pieces], pieces)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        return self._read_step(self._shards.exchange(self._step_requests(actions)))

    def step_async(self, actions: ByAgent) -> None:
        self._shards.send(self._step_requests(actions))

    def step_wait(self) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        return self._read_step(self._shards.receive())

    def state(self) -> Any:
        """Every world's state, stacked."""
        states = self.call("state")
        return states if self._is_one_object else np.stack(states)

    def render(self) -> Any:
        return self._each(self._shards.render())

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._each(self._shards.call(name, args, kwargs))

    def set_attr(self, name: str, value: Any) -> None:
        self._shards.exchange([requests.set_attr(name, [value] * each.journal.slots) for each in self._shards.sessions])

    def snapshot(self) -> Snapshot:
        return take(self._shards.sessions)

    def restore(self, snapshot: Snapshot) -> Any:
        sessions, _ = reopen(snapshot, self._shards.sessions)
        self._session, self._shards = sessions[0], Shards(sessions)
        if (seen := self._observations.restore([session.observation for session in sessions])) is None:
            return None
        self.active, observations = seen
        return observations

    def close(self) -> None:
        self._shards.close()

    @property
    def _is_one_object(self) -> bool:
        """Whether the server holds the game's own batched form, and not a game for each world."""
        return self._session.opened.own_batch

    def _step_requests(self, actions: ByAgent) -> list[pb.SessionRequest]:
        if not (self._shards.is_split and self._observations.started):
            return [requests.step(actions) for _ in self._shards.sessions]
        check_agents(self.possible_agents, actions)
        if not np.any(list(self.active.values()), axis=0).all():
            raise ResetNeeded(WORLD_IS_OVER)
        for agent, batch in actions.items():
            space, idle = self.action_space(agent), np.flatnonzero(~self.active[agent])
            rows = unstack(space, batch)
            check_actions(space, rows, self.num_worlds, ignored=idle, bounds=self._shards.checks_bounds)
        return [requests.step(_part(actions, self.action_spaces, span)) for span in self._shards.spans]

    def _read_step(self, pieces: Sequence[Piece]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        parts = [every([result.reward, result.terminated, result.truncated, result.info]) for result, _ in pieces]
        _widen([part[0] for part in parts])
        rewards, terminated, truncated, infos = (self._join(column, pieces) for column in zip(*parts, strict=True))
        lost = self._shards.abandoned()
        self.active, observations = self._observations.see([result.observation for result, _ in pieces], lost)
        if lost is not None:
            for agent in self.possible_agents:
                self.active[agent][lost] = False
                infos[agent] |= lost_info(lost)
            self._observations.replace((self.active, observations))
            self.stats.lost_episodes += int(lost.sum())
            self._counter.lose(lost)
        if self._counter.is_watched:
            self._count(rewards, ~np.any(list(self.active.values()), axis=0), False if lost is None else lost)
        return observations, rewards, terminated, truncated, infos

    def _join(self, parts: Sequence[ByAgent], pieces: Sequence[Piece]) -> ByAgent:
        if len(parts) == 1:
            return parts[0]
        whole: ByAgent = {}
        for part, (_, span) in zip(parts, pieces, strict=True):
            _paste(whole, part, span, self.num_worlds)
        return whole

    def _each(self, results: Sequence[Any]) -> Any:
        return results[0] if self._is_one_object else results


def _part(batch: Any, space: Any, span: slice) -> Any:
    """Some rows of a batch, whose dicts and tuples are those of `space`."""
    if isinstance(space, dict | spaces.Dict):
        return {key: _part(batch[key], part, span) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_part(column, part, span) for column, part in zip(batch, space, strict=True))
    return batch[span]


def _widen(rewards: Sequence[ByAgent]) -> None:
    """A piece in which an agent has not yet been paid does not know that its rewards have several objectives."""
    for part in rewards:
        for agent, batch in part.items():
            if batch.ndim > 1:
                for other in rewards:
                    other[agent] = widened(other[agent], batch.shape[1:], batch.dtype)


def _paste(whole: dict[Any, Any], part: dict[Any, Any], span: slice, count: int, *, masked: bool = False) -> None:
    """Copy a piece's nested columns. As in Gymnasium, a column has the dtype of the first world with its key."""
    for key, column in part.items():
        if isinstance(column, dict):
            _paste(whole.setdefault(key, {}), column, span, count, masked=True)
            continue
        if key not in whole:
            make = np.empty if column.dtype == object else np.zeros
            whole[key] = make((count, *column.shape[1:]), column.dtype)
        # Where an info's mask is false, its column has a filler, which depends on the dtype in this piece.
        rows = part.get(f"_{key}", slice(None)) if masked else slice(None)
        whole[key][span][rows] = column[rows]


def make_parallel_vec(
    env_id: str,
    num_worlds: int = 1,
    *,
    server: str | Sequence[str] | None = None,
    connection: Connection | None = None,
    **env_kwargs: Any,
) -> RemoteParallelVectorEnv:
    """Open `num_worlds` worlds of a PettingZoo parallel game on one of the servers. See `make` for the rest."""
    open_request = requests.open_request(env_id, pb.FORM_PARALLEL_VECTOR, (), env_kwargs, num_worlds)
    return RemoteParallelVectorEnv(open_split(open_request, 1, Replicas(server, env_id), connection or Connection()))
