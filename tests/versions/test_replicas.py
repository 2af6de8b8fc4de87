"""Replicas with different libraries, as during an upgrade."""

import numpy as np
import pytest

import agent_client
import tests.envs.faults
import tests.versions.envs  # noqa: F401
from agent_client import EpisodeLost, SnapshotError
from tests.support.servers import kill, metric
from tests.support.twins import Twins
from tests.versions.conftest import CLIENT, serve


def test_a_vector_is_split_over_both(servers):
    addresses = [server.address for server in servers.values()]
    with Twins.vector(addresses, "test/Quirky-v0", 4) as twins:
        assert all(metric(server, "sessions") for server in servers.values())
        twins.play(20)
    with agent_client.make_vec("versions/Mirror-v0", 2, server=addresses, space="text") as envs:
        envs.reset()
        assert envs.step(("a", "b"))[0] == ("a", "b")


def test_the_other_kind_takes_over_exactly_or_the_episode_is_lost(servers):
    """The server that dies has the client's libraries, and so plays as the twins do."""
    other = servers["newest" if CLIENT == "oldest" else "oldest"]
    with serve(CLIENT) as first:
        replicas = f"{first.address},{other.address}"
        alike = [
            open_on(first, replicas, env_id) for env_id in ("CartPole-v1", "test/Endless-v0", "versions/Spawning-v0")
        ]
        unlike = open_on(first, replicas, "versions/Drifting-v0")
        for twins in (*alike, unlike):
            twins.play(15)
        kill(first)
    for twins in alike:
        with twins:
            twins.both("step", 0)
            twins.play(15, seed=None)
            assert (twins.remote.stats.recoveries, twins.remote.stats.lost_episodes) == (1, 0)
    with unlike, pytest.raises(EpisodeLost):
        unlike.remote.step(0)


def open_on(server, replicas, env_id):
    """A client picks among replicas by chance."""
    for _ in range(40):
        before = metric(server, "sessions")
        twins = Twins.single(replicas, env_id)
        if metric(server, "sessions") > before:
            return twins
        twins.remote.close()
    raise AssertionError("no session landed on the server")


@pytest.mark.parametrize(("source", "target"), [("oldest", "newest"), ("newest", "oldest")])
def test_a_snapshot_that_plays_differently_is_refused(servers, source, target):
    taken, given = (
        agent_client.make("versions/Drifting-v0", server=servers[name].address) for name in (source, target)
    )
    with taken, given:
        taken.reset(seed=0)
        taken.step(np.int64(0))
        with pytest.raises(SnapshotError):
            given.restore(taken.snapshot())
