"""Groups that each keep a run of the slots give, joined by the client, what one whole group gives."""

import itertools
import types

import numpy as np
import pytest

import tests.envs.slow  # noqa: F401
from agent_client.errors import InputError
from agent_client.remote import requests
from agent_client.remote.stats import RemoteStats
from agent_client.remote.vector import RemoteVectorEnv
from agent_client.remote.worlds import RemoteParallelVectorEnv
from env_service.host.catalog import Catalog
from env_service.host.permissions import ClientPermissions
from env_service.host.session import WorkerSession
from env_service.wire.v1 import environment_pb2 as pb
from tests.support.exact_equality import assert_same

COUNT = 5
SPANS = [slice(0, 2), slice(2, 5)]
GAME = "mpe/simple_spread-v4"


class InProcess:
    """Stands for a client's session. Each of its hosts gets every request, and they all answer once they are split."""

    def __init__(self, opening, hosts):
        permissions = ClientPermissions(max_message_bytes=1 << 26, unrestricted=True)
        self.hosts = [WorkerSession(Catalog(permissions), lambda: None) for _ in range(hosts)]
        self.spans = [slice(0, COUNT)]
        self.dialer, self.journal = types.SimpleNamespace(open_request=opening), types.SimpleNamespace(slots=COUNT)
        self.stats, self.lost, self.abandoned = RemoteStats(), {}, []
        self.send(pb.SessionRequest(open=opening))
        self.opened = self.wait().open

    def split(self):
        self.spans = SPANS
        for host, span in zip(self.hosts, SPANS, strict=True):
            host.group.keep(span)

    def send(self, request):
        self.abandoned = []
        if request.HasField("step"):
            self.abandoned = request.step.abandon[:] = sorted(self.lost.keys() - self.ended_slots())
            request.step.restart[:] = sorted(self.lost.keys() & self.ended_slots())
            self.lost = {}
        self.responses = [host.respond(request) for host in self.hosts][: len(self.spans)]

    def ended_slots(self):
        return set()

    def wait(self):
        return pb.SessionResponse.FromString(b"".join(each.SerializeToString() for each in self.responses))

    def accept(self, response, seen):
        assert not [each.error for each in self.responses if each.HasField("error")]

    def interrupt(self, error):
        pass

    def report(self):
        """All that a response has besides its result."""
        groups = [host.group for host in self.hosts[: len(self.spans)]]
        return (
            [checksum for each in self.responses for checksum in each.progress.checksums],
            [mark.slot for each in self.responses for mark in each.progress.marks if not mark.before_request],
            sum(group.steps for group in groups),
            sum(group.episodes for group in groups),
        )


class Pair:
    def __init__(self, make, env_id, form, mode=pb.AUTORESET_UNSPECIFIED, **arguments):
        opening = requests.open_request(env_id, form, (), arguments, COUNT)
        opening.autoreset = mode
        self.sessions = InProcess(opening, 1), InProcess(opening, len(SPANS))
        self.envs = [make([session]) for session in self.sessions]

    def both(self, name, *args, **kwargs):
        whole, joined = (getattr(env, name)(*args, **kwargs) for env in self.envs)
        assert_same(joined, whole)
        assert self.sessions[1].report() == self.sessions[0].report()
        return whole

    def lose(self, *slots):
        for session in self.sessions:
            session.lost = dict.fromkeys(slots, "it is a test")


def vector(sessions):
    return RemoteVectorEnv(sessions, pytest.fail)


@pytest.mark.parametrize("mode", [pb.AUTORESET_NEXT_STEP, pb.AUTORESET_SAME_STEP, pb.AUTORESET_DISABLED])
@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "CartPole-v1"])
def test_a_vector(env_id, mode):
    pair, rng = Pair(vector, env_id, pb.FORM_VECTOR, mode), np.random.default_rng(0)
    pair.both("reset", seed=3)
    for step in range(60):
        if step == 4:
            pair.sessions[1].split()
        if step % 7 == 4:
            pair.lose(step % COUNT, 3)
        _, _, terminated, truncated, _ = pair.both("step", rng.integers(2, size=COUNT))
        if mode == pb.AUTORESET_DISABLED and (ended := terminated | truncated).any():
            pair.both("reset", options={"reset_mask": ended})
        if step % 20 == 19:
            pair.both("reset", seed=step, options={"reset_mask": np.array([0, 1, 0, 0, 1], bool)})
    assert pair.envs[1].stats.lost_episodes == pair.envs[0].stats.lost_episodes > 0


def test_attributes_and_frames():
    pair = Pair(vector, "FrozenLake-v1", pb.FORM_VECTOR, render_mode="ansi")
    pair.both("reset", seed=0)
    pair.sessions[1].split()
    pair.both("set_attr", "s", [1, 2, 3, 4, 6])
    assert pair.both("get_attr", "s") == (1, 2, 3, 4, 6)
    assert len(set(pair.both("render"))) == COUNT


def test_a_group_checks_its_own_actions_and_the_client_checks_all():
    pair = Pair(vector, "CartPole-v1", pb.FORM_VECTOR)
    pair.both("reset", seed=0)
    session, actions = pair.sessions[1], np.array([0, 0, 0, 7, 0])
    session.split()
    pair.both("step", np.zeros(COUNT, int))
    with pytest.raises(InputError, match="environment 3"):
        pair.envs[1].step(actions)
    pair.both("step", actions * 0)
    session.send(requests.step(actions))
    assert session.responses[0].HasField("step")
    assert "environment 3" in session.responses[1].error.message
    session.send(requests.step(actions[:2]))
    assert all("Expected 5 actions" in response.error.message for response in session.responses)


def test_a_group_closes_only_the_slots_that_it_kept():
    host, closed = Pair(vector, "CartPole-v1", pb.FORM_VECTOR).sessions[0].hosts[0], []
    for slot in host.group.slots:
        slot.env.close = lambda index=slot.index: closed.append(index)
    host.group.keep(SPANS[1])
    host.close()
    assert closed == [2, 3, 4]


def test_many_worlds():
    arguments = {"max_cycles": 4}
    pair, rng = Pair(RemoteParallelVectorEnv, GAME, pb.FORM_PARALLEL_VECTOR, **arguments), np.random.default_rng(0)
    pair.both("reset", seed=3)
    seeds = itertools.count(10, COUNT)
    for step in range(12):
        if step == 1:
            pair.sessions[1].split()
        if step % 5 == 1:
            pair.lose(step % COUNT, 3)
        pair.both("step", {agent: rng.integers(5, size=COUNT) for agent in pair.envs[0].possible_agents})
        assert_same(pair.envs[1].active, pair.envs[0].active)
        if (ended := ~np.any(list(pair.envs[0].active.values()), axis=0)).any():
            pair.both("reset", seed=next(seeds), options={"reset_mask": ended})
    assert pair.envs[1].stats.lost_episodes == 6


def test_an_info_gets_the_dtype_of_the_first_world_that_has_it():
    pair = Pair(RemoteParallelVectorEnv, "test/Fractions-v0", pb.FORM_PARALLEL_VECTOR)
    pair.both("reset")
    pair.sessions[1].split()
    assert pair.both("reset", seed=1)[1]["a"]["part"].tolist() == [1 / 3, 2 / 3, 1, 4 / 3, 5 / 3]
