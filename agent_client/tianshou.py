"""Remote environments for Tianshou, which must be installed."""

import copy
import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from agent_client.errors import InputError
from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.factory import open_vector
from agent_client.remote.indexed import IndexedVectorEnv
from agent_client.remote.requests import WrapperRequest
from agent_client.telemetry.client_metrics import automatic_metrics
from env_service.wire.actions import ARRAY_SPACES
from env_service.wire.batches import unstack

if importlib.util.find_spec("tianshou") is None:
    raise ImportError("agent_client.tianshou needs Tianshou: pip install tianshou")

from tianshou.env import BaseVectorEnv

Ids = int | list[int] | NDArray[Any] | None


def make_vector_env(
    env_id: str,
    num_envs: int = 1,
    *,
    server: str | Sequence[str] | None = None,
    wrappers: Sequence[WrapperRequest] = (),
    connection: Connection | None = None,
    **env_kwargs: Any,
) -> "TianshouVectorEnv":
    """Open `num_envs` environments that step in one message. The arguments are those of `agent_client.make`."""
    automatic_metrics()
    mode = AutoresetMode.DISABLED  # Tianshou's collectors do the resetting.
    envs = open_vector(IndexedVectorEnv, env_id, num_envs, server, mode, wrappers, connection, env_kwargs)
    return TianshouVectorEnv(envs)


class TianshouVectorEnv(BaseVectorEnv):  # type: ignore[misc, unused-ignore]
    """Made by `make_vector_env`. It gives what a `DummyVectorEnv` gives, but that rewards are always float64.

    An episode that is lost ends in a truncation with reward 0, its last true observation and `info["episode_lost"]`.
    """

    def __init__(self, envs: IndexedVectorEnv) -> None:
        """The base class's own would make a worker for each environment."""
        self.stats = envs.stats
        self.env_num = self.wait_num = envs.num_envs
        self.is_async = self.is_closed = False
        self.timeout = None
        self.waiting_id: list[int] = []
        self.ready_id = list(range(envs.num_envs))
        self._envs, self._started = envs, False
        self._described = {key: [value] * envs.num_envs for key, value in envs.described().items()}
        # Each samples from an RNG of its own.
        self._described["action_space"] = [copy.deepcopy(envs.single_action_space) for _ in range(envs.num_envs)]

    def reset(self, env_id: Ids = None, **kwargs: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """As in Tianshou, a `seed` given here is the same for each. `seed()` gives each its own."""
        ids = self._ids(env_id)
        for name in kwargs.keys() - {"seed", "options"}:
            raise InputError(f"reset takes `seed` and `options`, and not {name!r}.")
        options = kwargs.get("options")
        if len(set(ids)) < self.env_num:
            if not self._started:  # A vector's first reset is of the whole.
                self._envs.reset()
            options = (options or {}) | {"reset_mask": np.isin(np.arange(self.env_num), ids)}
        observations, infos = self._envs.reset(seed=[kwargs.get("seed")] * self.env_num, options=options)
        self._started = True
        return self._rows(observations, ids), np.array(_of_each(infos, ids))

    def step(self, action: Any, id: Ids = None) -> tuple[Any, Any, Any, Any, Any]:
        ids = self._ids(id)
        if action is None or not len(action) == len(ids) == len(set(ids)):
            raise InputError(f"Expected one action for each of the environments {ids}, and each of them once.")
        self._envs.step_async(self._for_all(action, ids), ids)
        observations, rewards, terminated, truncated, infos = self._envs.step_wait()
        own_infos = np.array([info | {"env_id": index} for info, index in zip(_of_each(infos, ids), ids, strict=True)])
        return self._rows(observations, ids), rewards[ids], terminated[ids], truncated[ids], own_infos

    def seed(self, seed: int | list[int] | None = None) -> list[Any]:
        """Seed each action space and, by a reset, each environment."""
        self._assert_is_not_closed()
        seeds = requests.spread_seed(seed, self.env_num)
        for space, own in zip(self._described["action_space"], seeds, strict=True):
            space.seed(own)
        self._envs.reset(seed=seeds)
        self._started = True
        return [[own] for own in seeds]

    def get_env_attr(self, key: str, id: Ids = None) -> list[Any]:
        ids = self._ids(id)
        if key in self._described:
            return [self._described[key][index] for index in ids]
        return self._envs.get_each(ids, key)

    def set_env_attr(self, key: str, value: Any, id: Ids = None) -> None:
        self._envs.set_each(self._ids(id), key, value)

    def render(self, **_: Any) -> list[Any]:
        self._assert_is_not_closed()
        return list(self._envs.render())

    def close(self) -> None:
        self._envs.close()
        self.is_closed = True

    def _ids(self, ids: Ids) -> list[int]:
        self._assert_is_not_closed()
        every = np.arange(self.env_num)
        try:
            return list(np.atleast_1d(every if ids is None else every[ids]).tolist())
        except IndexError:
            raise InputError(f"{ids} are not indices of {self.env_num} environments.") from None

    def _for_all(self, actions: Any, ids: list[int]) -> Any:
        """A batch of actions with a row for every environment. Those that sit out get the first, and ignore it."""
        space, actions = self._envs.single_action_space, requests.plain_action(actions)
        rows = np.zeros(self.env_num, int)
        rows[ids] = np.arange(len(ids))
        if isinstance(space, ARRAY_SPACES):
            return np.asarray(actions)[rows]
        batch: Any = create_empty_array(space, self.env_num)
        return concatenate(space, [actions[row] for row in rows.tolist()], batch)

    def _rows(self, observations: Any, ids: list[int]) -> NDArray[Any]:
        """Tianshou wants an array, so dicts go in one of objects."""
        if isinstance(observations, np.ndarray):
            return observations[ids]
        each = unstack(self._envs.single_observation_space, observations)
        return np.fromiter((each[index] for index in ids), object, len(ids))


def _of_each(infos: dict[Any, Any], ids: list[int]) -> list[Any]:
    return [infos.get(index, {}) for index in ids]
