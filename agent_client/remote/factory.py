"""`make` and `make_vec`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

import gymnasium
from gymnasium.vector import AutoresetMode

from agent_client.errors import InputError
from agent_client.remote import requests
from agent_client.remote.connection import Connection
from agent_client.remote.dialer import Dialer
from agent_client.remote.env import RemoteEnv
from agent_client.remote.replicas import Replicas
from agent_client.remote.requests import WrapperRequest
from agent_client.remote.session import Session
from agent_client.remote.splitting import open_split
from agent_client.remote.vector import RemoteBatchedEnv, RemoteVectorEnv
from env_service.wire.autoreset import AUTORESET_CODES
from env_service.wire.v1 import environment_pb2 as pb

Vector = TypeVar("Vector", bound=RemoteVectorEnv)


def make(
    env_id: str,
    *,
    server: str | Sequence[str] | None = None,
    wrappers: Sequence[WrapperRequest] = (),
    connection: Connection | None = None,
    truncate_lost: bool = False,
    **env_kwargs: Any,
) -> RemoteEnv:
    """Open an environment on a server. It behaves like `gymnasium.make(env_id, **env_kwargs)`.

    Args:
        env_id: An id that the server offers. The private server offers what this process has registered.
        server: "host:port", or a list of replicas. By default `$STEPWIRE_SERVER`, else a private server on loopback.
        wrappers: Gymnasium wrappers to apply on the server, innermost first: names, or (name, arguments) pairs.
        connection: Credentials, deadlines and recovery.
        truncate_lost: End an episode that cannot be rebuilt with a truncation, as a vector does, and not `EpisodeLost`.
        **env_kwargs: For the environment, `render_mode` and `max_episode_steps` included.
            With `render_mode="human"` the window opens here, and the result is wrapped in `HumanRendering`.
    """
    remake = functools.partial(make, env_id, server=server, wrappers=wrappers, connection=connection, **env_kwargs)
    remake = functools.partial(remake, truncate_lost=truncate_lost)
    if env_kwargs.get("render_mode") == "human":
        # The window belongs on this machine, and not on the server.
        return cast(RemoteEnv, gymnasium.wrappers.HumanRendering(remake(render_mode="rgb_array")))
    open_request = requests.open_request(env_id, pb.FORM_SINGLE, wrappers, env_kwargs)
    session = Session(Dialer(open_request, Replicas(server, env_id), connection or Connection()))
    return RemoteEnv(session, remake, truncate_lost=truncate_lost)


def make_vec(
    env_id: str,
    num_envs: int = 1,
    *,
    server: str | Sequence[str] | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    vectorization_mode: str | gymnasium.VectorizeMode = "sync",
    wrappers: Sequence[WrapperRequest] = (),
    connection: Connection | None = None,
    **env_kwargs: Any,
) -> RemoteVectorEnv:
    """Open `num_envs` environments that step in one message. They behave like a `SyncVectorEnv`.

    They are split evenly over the addresses in `server`, each of which is also a replica for the others. A server
    spreads its share over its cores when that pays. If a process can hold only one such environment, each gets a
    session of its own.

    `vectorization_mode="vector_entry_point"` asks for the environment's own batched form, which is not split.
    The other arguments are those of `make`.
    """
    mode = getattr(vectorization_mode, "value", vectorization_mode)
    if mode not in ("sync", "vector_entry_point"):
        raise InputError(f'vectorization_mode must be "sync" or "vector_entry_point", not {mode!r}.')
    kind = RemoteBatchedEnv if mode == "vector_entry_point" else RemoteVectorEnv
    return open_vector(kind, env_id, num_envs, server, autoreset_mode, wrappers, connection, env_kwargs)


def open_vector(
    kind: type[Vector],
    env_id: str,
    num_envs: int,
    server: str | Sequence[str] | None,
    autoreset_mode: AutoresetMode | str,
    wrappers: Sequence[WrapperRequest],
    connection: Connection | None,
    env_kwargs: Mapping[str, Any],
) -> Vector:
    try:
        autoreset = AUTORESET_CODES[AutoresetMode(autoreset_mode)]
    except ValueError:
        known = ", ".join(known.value for known in AutoresetMode)
        raise InputError(
            f"autoreset_mode must be an AutoresetMode or one of {known}, not {autoreset_mode!r}."
        ) from None

    replicas, batched = Replicas(server, env_id), issubclass(kind, RemoteBatchedEnv)
    whole = requests.open_request(
        env_id, pb.FORM_BATCHED if batched else pb.FORM_VECTOR, wrappers, env_kwargs, num_envs
    )
    shards = 1 if batched else min(max(len(replicas.addresses), 1), whole.num_envs)
    whole.autoreset = autoreset
    sessions = open_split(whole, shards, replicas, connection or Connection())

    remake = functools.partial(make, env_id, server=server, wrappers=wrappers, connection=connection, **env_kwargs)
    return kind(sessions, remake)
