"""Many worlds of a parallel game, stepped in one message."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from agent_client.errors import InputError
from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.games import RemoteGame
from agent_client.remote.replicas import Replicas
from agent_client.remote.results import every
from agent_client.remote.session import Session
from agent_client.remote.shards import Shards
from agent_client.remote.snapshot import Snapshot, reopen, take
from agent_client.remote.splitting import open_split
from env_service.wire.actions import check_actions
from env_service.wire.batches import choose, unstack
from env_service.wire.resets import FIRST_RESET_IS_WHOLE, WORLD_IS_OVER, ResetNeeded
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_value, encode_value

ByAgent = dict[Any, Any]


class RemoteParallelVectorEnv(RemoteGame):
    """Made by `agent_client.make_parallel_vec`: the parallel interface, with a leading world axis on every array.

    Each dict has every possible agent. Spaces describe one world. Nothing resets by itself: once a world has ended,
    `reset(options={"reset_mask": ended})` comes before the next step.

    A world whose episode is lost reports a truncation, reward 0, its last true observations, and
    `infos[agent]["episode_lost"]`. A learner must not store that step.
    """

    def __init__(self, sessions: Sequence[Session]) -> None:
        super().__init__(sessions[0])
        self._shards = Shards(sessions)
        self.num_worlds = self._shards.spans[-1].stop
        self.active = {agent: np.zeros(self.num_worlds, bool) for agent in self.possible_agents}
        """For each agent, the worlds in which it must act. Its other actions are ignored."""
        self._seen: list[Value] = []  # each shard's last observations, encoded, which the caller cannot change

    def reset(
        self, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """World i gets seed + i. The observations are those of all the worlds, reset or not."""
        mask, seeds = requests.reset_mask(options, self.num_worlds), requests.spread_seed(seed, self.num_worlds)
        if not self._seen and not mask.all():
            raise ResetNeeded(FIRST_RESET_IS_WHOLE)
        options = requests.without_mask(options) or None
        asked = [requests.reset(seeds[span], options, mask[span].tolist()) for span in self._shards.spans]
        results = [response.reset for response in self._shards.exchange(asked)]
        # Until a step reports them, lost worlds go on showing what they showed.
        self._keep_last(results, self._worlds_of(lambda session: session.lost) & ~mask, active=True)
        infos = self._join([decode_value(result.info) for result in results])
        return self._see_all([result.observation for result in results]), infos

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
        responses = self._shards.exchange([requests.render() for _ in self._shards])
        return self._unpack([frame for response in responses for frame in response.render.frames])

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        responses = self._shards.exchange([requests.call(name, args, kwargs) for _ in self._shards])
        return self._unpack([result for response in responses for result in response.call.results])

    def set_attr(self, name: str, value: Any) -> None:
        self._shards.exchange([requests.set_attr(name, [value] * session.journal.slots) for session, _ in self._shards])

    def snapshot(self) -> Snapshot:
        return take(self._shards.sessions)

    def restore(self, snapshot: Snapshot) -> Any:
        sessions, _ = reopen(snapshot, self._shards.sessions)
        self._session, self._shards, self._seen = sessions[0], Shards(sessions), []
        seen = [session.observation for session in sessions]
        return self._see_all(seen) if seen[0].WhichOneof("kind") else None

    def close(self) -> None:
        self._shards.close()

    @property
    def _is_one_object(self) -> bool:
        """Whether the server holds the game's own batched form, and not a game for each world."""
        return self._session.opened.own_batch

    def _step_requests(self, actions: ByAgent) -> list[pb.SessionRequest]:
        if len(self._shards.sessions) == 1 or not self._seen:
            return [requests.step(actions) for _ in self._shards]
        # Each server checks only its own part, and by then the others would have stepped.
        if not isinstance(actions, dict) or set(actions) != set(self.possible_agents):
            raise InputError(f"A step takes a dict with a batch of actions for each of {self.possible_agents}.")
        if not np.any(list(self.active.values()), axis=0).all():
            raise ResetNeeded(WORLD_IS_OVER)
        rows = {agent: unstack(self.action_space(agent), batch) for agent, batch in actions.items()}
        bounds = not all(session.opened.passes_out_of_bounds for session in self._shards.sessions)
        for agent, batch in rows.items():
            idle = np.flatnonzero(~self.active[agent])
            check_actions(self.action_space(agent), batch, self.num_worlds, ignored=idle, bounds=bounds)
        return [requests.step(_part(actions, self.action_spaces, span)) for span in self._shards.spans]

    def _read_step(self, responses: Sequence[pb.SessionResponse]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        results = [response.step for response in responses]
        parts = [every([result.reward, result.terminated, result.truncated, result.info]) for result in results]
        rewards, terminated, truncated, infos = map(self._join, zip(*parts, strict=True))
        if any(session.abandoned for session in self._shards.sessions):
            lost = self._worlds_of(lambda session: session.abandoned)
            self._keep_last(results, lost, active=False)
            for agent in self.possible_agents:
                infos[agent] |= {"episode_lost": lost.copy(), "_episode_lost": lost.copy()}
            self.stats.lost_episodes += int(lost.sum())
        return self._see_all([result.observation for result in results]), rewards, terminated, truncated, infos

    def _see_all(self, seen: list[Value]) -> ByAgent:
        self._seen = seen
        active, observations = zip(*map(decode_value, seen), strict=True)
        self.active = self._join(active)
        return {
            agent: self._shards.join(self.observation_space(agent), [part[agent] for part in observations])
            for agent in observations[0]
        }

    def _join(self, parts: Sequence[ByAgent]) -> ByAgent:
        if len(parts) == 1:
            return parts[0]
        whole: ByAgent = {}
        for part, span in zip(parts, self._shards.spans, strict=True):
            _paste(whole, part, span, self.num_worlds)
        return whole

    def _unpack(self, values: Sequence[Value]) -> Any:
        return every(values)[0] if self._is_one_object else every(values)

    def _worlds_of(self, slots_of: Callable[[Session], Iterable[int]]) -> NDArray[np.bool_]:
        worlds = np.zeros(self.num_worlds, bool)
        for session, span in self._shards:
            worlds[span][list(slots_of(session))] = True
        return worlds | (self._is_one_object and worlds.any())

    def _keep_last(self, results: Sequence[Any], worlds: NDArray[np.bool_], *, active: bool) -> None:
        for result, seen, span in zip(results, self._seen, self._shards.spans, strict=False):
            if (kept := worlds[span]).any():
                (was_active, old), (is_active, new) = decode_value(seen), decode_value(result.observation)
                for agent in self.possible_agents:
                    new[agent] = choose(self.observation_space(agent), kept, old[agent], new[agent])
                    is_active[agent][kept] = was_active[agent][kept] & active
                result.observation.CopyFrom(encode_value((is_active, new)))


def _part(batch: Any, space: Any, span: slice) -> Any:
    """Some rows of a batch, whose dicts and tuples are those of `space`."""
    if isinstance(space, dict | spaces.Dict):
        return {key: _part(batch[key], part, span) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_part(column, part, span) for column, part in zip(batch, space, strict=True))
    return batch[span]


def _paste(whole: dict[Any, Any], part: dict[Any, Any], span: slice, count: int) -> None:
    """Copy a shard's nested columns. As in Gymnasium, a column has the dtype of the first world with its key."""
    for key, column in part.items():
        if isinstance(column, dict):
            _paste(whole.setdefault(key, {}), column, span, count)
            continue
        if key not in whole:
            make = np.empty if column.dtype == object else np.zeros
            whole[key] = make((count, *column.shape[1:]), column.dtype)
        whole[key][span] = column


def make_parallel_vec(
    env_id: str,
    num_worlds: int = 1,
    *,
    server: str | Sequence[str] | None = None,
    connection: Connection | None = None,
    **env_kwargs: Any,
) -> RemoteParallelVectorEnv:
    """Open `num_worlds` worlds of a PettingZoo parallel game on one of the servers. See `make` for the rest."""
    recipe = requests.recipe(env_id, pb.FORM_PARALLEL_VECTOR, (), env_kwargs, num_worlds)
    return RemoteParallelVectorEnv(open_split(recipe, 1, Replicas(server, env_id), connection or Connection()))
