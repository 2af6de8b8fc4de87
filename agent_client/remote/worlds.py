"""Many worlds of a parallel game, stepped in one message."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.dialer import Dialer
from agent_client.remote.games import RemoteGame
from agent_client.remote.replicas import Replicas
from agent_client.remote.results import every
from agent_client.remote.session import Session
from env_service.wire.batches import choose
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

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.num_worlds = session.dialer.recipe.num_envs
        self.active = {agent: np.zeros(self.num_worlds, bool) for agent in self.possible_agents}
        """For each agent, the worlds in which it must act. Its other actions are ignored."""
        self._seen = Value()

    def reset(
        self, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """World i gets seed + i. The observations are those of all the worlds, reset or not."""
        mask, seeds = requests.reset_mask(options, self.num_worlds), requests.spread_seed(seed, self.num_worlds)
        result = self._session.exchange(
            requests.reset(seeds, requests.without_mask(options) or None, mask.tolist())
        ).reset
        if self._session.lost:
            # Until a step reports them, lost worlds go on showing what they showed.
            kept = self._worlds_of(self._session.lost) & ~mask
            self._keep_last(result.observation, kept, active=True)
        return self._see(result.observation), decode_value(result.info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        return self._read_step(self._session.exchange(requests.step(actions)).step)

    def step_async(self, actions: ByAgent) -> None:
        self._session.send(requests.step(actions))

    def step_wait(self) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        return self._read_step(self._session.receive().step)

    def state(self) -> Any:
        """Every world's state, stacked."""
        states = self.call("state")
        return states if self._is_one_object else np.stack(states)

    @property
    def _is_one_object(self) -> bool:
        """Whether the server holds the game's own batched form, and not a game for each world."""
        return self._session.opened.own_batch

    def _read_step(self, result: pb.StepResponse) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        rewards, terminated, truncated, infos = every([result.reward, result.terminated, result.truncated, result.info])
        if self._session.abandoned:
            lost = self._worlds_of(self._session.abandoned)
            self._keep_last(result.observation, lost, active=False)
            for agent in self.possible_agents:
                infos[agent] |= {"episode_lost": lost.copy(), "_episode_lost": lost.copy()}
            self.stats.lost_episodes += int(lost.sum())
        return self._see(result.observation), rewards, terminated, truncated, infos

    def _see(self, observation: Value) -> Any:
        self._seen = observation
        self.active, observations = decode_value(observation)
        return observations

    def _unpack(self, values: Sequence[Value]) -> Any:
        return every(values)[0] if self._is_one_object else every(values)

    def _worlds_of(self, slots: Iterable[int]) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.num_worlds), list(slots)) | self._is_one_object

    def _keep_last(self, observation: Value, worlds: NDArray[np.bool_], *, active: bool) -> None:
        (was_active, old), (is_active, new) = decode_value(self._seen), decode_value(observation)
        for agent in self.possible_agents:
            new[agent] = choose(self.observation_space(agent), worlds, old[agent], new[agent])
            is_active[agent][worlds] = was_active[agent][worlds] & active
        observation.CopyFrom(encode_value((is_active, new)))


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
    return RemoteParallelVectorEnv(Session(Dialer(recipe, Replicas(server), connection or Connection())))
