"""Opens the sessions of one vector."""

import contextlib
import copy

from agent_client.remote.connection import Connection
from agent_client.remote.dialer import Dialer
from agent_client.remote.failures import OnePerSession
from agent_client.remote.replicas import Replicas
from agent_client.remote.session import Session
from agent_client.remote.stats import RemoteStats
from env_service.wire.v1 import environment_pb2 as pb


def open_split(whole: pb.OpenRequest, parts: int, replicas: Replicas, connection: Connection) -> list[Session]:
    """Split it evenly into `parts` sessions, or into one for each environment if a process holds only one."""
    try:
        return _open(whole, parts, replicas, connection)
    except OnePerSession:
        return _open(whole, whole.num_envs, replicas, connection)


def _open(whole: pb.OpenRequest, parts: int, replicas: Replicas, connection: Connection) -> list[Session]:
    sessions, stats = [], RemoteStats()
    with contextlib.ExitStack() as unless_all_open:
        for index in range(parts):
            open_request = copy.deepcopy(whole)
            open_request.num_envs = len(range(index, whole.num_envs, parts))
            sessions.append(Session(Dialer(open_request, replicas, connection, index if parts > 1 else None), stats))
            unless_all_open.callback(sessions[-1].close)
        unless_all_open.pop_all()
    return sessions
