"""Servers behind nginx and HAProxy. Starting servers and waiting are the cost, so a test tries every proxy at once."""

import contextlib
import functools
import itertools
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import gymnasium
import numpy as np
import pettingzoo
import psutil
import pytest

import agent_client
import tests.envs.heavy  # noqa: F401
from agent_client import Connection, EpisodeLost, LimitError, PlayerMissing, ServerUnavailable
from agent_client.remote import dialer
from env_service.wire.stream import SERVICE
from tests.remote.test_shared_worlds import GAME, SEATS, play, together
from tests.server.test_draining import drain
from tests.support.exact_equality import assert_same
from tests.support.proxies import KINDS, proxy
from tests.support.servers import eventually, holder, kill, metric, port_of

THROUGH = Connection(direct=False)
DEFAULT_BODY_LIMIT = {"client_max_body_size 0;": ""}


@pytest.fixture
def stack():
    with contextlib.ExitStack() as held:
        yield held


@pytest.fixture
def behind(stack):
    return lambda *arguments, **settings: stack.enter_context(proxy(*arguments, **settings))


@pytest.fixture
def pair(start_server):
    return lambda *arguments: at_once([functools.partial(start_server, *arguments)] * 2)


@pytest.fixture
def streams(monkeypatch):
    """Grows with each attempt to open a session."""
    opened, stream = [], dialer.Stream
    monkeypatch.setattr(dialer, "Stream", lambda callee, *more: opened.append(callee) or stream(callee, *more))
    return opened


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result(100) for future in [threads.submit(call) for call in calls]]


def balancers(behind, servers):
    return [behind(kind, servers, balance=balance) for kind in KINDS for balance in (None, "random")]


def test_clients_move_off_a_draining_replica_and_stay_calmly_on_the_last(pair, behind, stack, streams):
    first, second = servers = pair("--grace", 100)
    envs = []
    for address, direct in itertools.product(balancers(behind, servers), (False, True)):
        for _ in range(40):  # until it is on the first
            env = agent_client.make("Pendulum-v1", server=address, connection=Connection(direct=direct))
            if metric(first, "sessions") > len(envs):
                break
            env.close()
        envs.append(stack.enter_context(env))
        env.reset(seed=0)
    assert metric(first, "sessions") == len(envs)
    local = gymnasium.make("Pendulum-v1")
    local.reset(seed=0)
    drain(first)
    started = time.monotonic()
    while first.process.poll() is None:
        assert time.monotonic() - started < 15
        expected = local.step([0.5])
        for env in envs:
            assert_same(env.step([0.5]), expected)
        time.sleep(0.1)
    assert [env.stats.recoveries for env in envs] == [1] * len(envs)

    lone = agent_client.make("CartPole-v1", server=behind("nginx", [second]), connection=THROUGH)
    stack.enter_context(lone)
    streams.clear()
    drain(second)
    started = time.monotonic()
    while time.monotonic() - started < 2:
        lone.reset(), lone.step(0)
        time.sleep(0.005)
    assert 8 <= len(streams) <= 24
    assert (lone.stats.recoveries, metric(second, "refusals_total")) == (0, 0)


def test_a_full_replica_is_passed_over_and_counts_one_refusal(pair, behind, stack):
    servers = pair("--max-sessions", 1)
    stack.enter_context(agent_client.make("CartPole-v1", server=servers[0].address))
    address = behind("nginx", servers)
    stack.enter_context(agent_client.make("CartPole-v1", server=address, connection=THROUGH))
    with pytest.raises(LimitError, match="--max-sessions"):
        agent_client.make("CartPole-v1", server=address, connection=THROUGH)
    assert [metric(each, "refusals_total") for each in servers] == [2, 1]


@pytest.mark.parametrize("harm", [kill, drain])
def test_seats_meet_behind_one_address_and_again_when_a_replica_goes(pair, behind, stack, harm):
    servers = pair("--grace", 100)

    def sit_down(address):
        sit = functools.partial(agent_client.join, GAME, world=address, server=address, turn_timeout=20)
        return [stack.enter_context(env) for env in at_once([functools.partial(sit, seat=seat) for seat in SEATS])]

    tables = at_once([functools.partial(sit_down, address) for address in balancers(behind, servers)])
    victim = max(servers, key=lambda each: metric(each, "sessions"))
    seats_there = metric(victim, "sessions")
    midway = threading.Barrier(len(tables), lambda: harm(victim), timeout=60)
    game = functools.partial(play, steps=30, harm=lambda t: t == 5 and midway.wait())
    at_once([functools.partial(game, players, pettingzoo.make("parallel", GAME)) for players in tables])
    assert sum(env.stats.recoveries for players in tables for env in players) == seats_there
    victim.process.wait(20)


def test_a_server_with_no_balancer_is_asked_only_once_for_a_world(server, start_server, streams, tmp_path):
    (token := tmp_path / "token").write_text(secrets.token_hex())
    wildcard = start_server("--host", "::", "--token-file", token)
    for address in (server, f"127.0.0.1:{port_of(wildcard)}", f"[::1]:{port_of(wildcard)}"):
        streams.clear()
        connection = Connection(token_file=token)
        with agent_client.join(GAME, world=address, seat=SEATS[0], server=address, connection=connection):
            assert len(streams) == 2  # one to look, and one to make it


def test_a_seat_that_waits_on_a_draining_replica_follows_the_one_that_it_waits_for(pair, behind, stack):
    servers = pair("--grace", 100)
    sit = functools.partial(agent_client.join, GAME, world="w", server=behind("haproxy", servers), turn_timeout=10)
    early = stack.enter_context(sit(seat=SEATS[0]))
    drain(holder(servers))
    at_once([early.reset, lambda: stack.enter_context(sit(seat=SEATS[1])).reset()])


def test_seats_that_are_pinned_apart_are_told_the_replica_and_the_cause(server, start_server, behind, stack):
    # As if each had a source address of its own.
    addresses = [behind("haproxy-tcp", [each]) for each in (server, start_server())]
    players = [
        stack.enter_context(agent_client.join(GAME, world="apart", seat=seat, server=address, turn_timeout=0.3))
        for seat, address in zip(SEATS, addresses, strict=True)
    ]
    errors = together(*(env.reset for env in players))
    assert all(isinstance(error, PlayerMissing) and "pins each client" in str(error) for error in errors)
    assert len({re.search(r"replica (\S+/\w+)\.", str(error))[1] for error in errors}) == 2


FROZEN_CLIENT = """
import os, signal, sys
import agent_client
envs = [
    agent_client.make("CartPole-v1", server=address, connection=agent_client.Connection(direct=direct))
    for address in sys.argv[1:] for direct in (False, True)
]
os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_heartbeats_tell_the_frozen_from_the_idle_and_the_slow(server, pair, behind, stack):
    frozen, deserted = pair("--client-timeout", 4)

    def make(env_id, address, **arguments):
        connection = Connection(direct=False, recover=False, connect_timeout=0)
        env = stack.enter_context(agent_client.make(env_id, server=address, connection=connection, **arguments))
        env.reset(seed=0)
        return env

    def gives_up(call, *arguments):
        started = time.monotonic()
        with pytest.raises(ServerUnavailable, match=r"no sign of life|did not take the connection|broke"):
            call(*arguments)
        assert time.monotonic() - started < 10

    def idles(env):
        time.sleep(9)
        env.step(0)

    def slots_return():
        eventually(lambda: not metric(deserted, "sessions"), 4 + 2)

    checks = [slots_return]
    for kind in KINDS:
        hasty, address = behind(kind, [server], changes={"60s": "4s"}), behind(kind, [frozen])
        checks += [
            functools.partial(gives_up, make("CartPole-v1", address).step, 0),
            functools.partial(gives_up, make, "CartPole-v1", address),
            functools.partial(idles, make("CartPole-v1", hasty)),
            functools.partial(make("test/Unhurried-v0", hasty, seconds=9).step, 0),
        ]
    client = subprocess.Popen([sys.executable, "-c", FROZEN_CLIENT, *(behind(kind, [deserted]) for kind in KINDS)])
    stack.callback(lambda: (client.kill(), client.wait(10)))
    eventually(lambda: psutil.Process(client.pid).status() == psutil.STATUS_STOPPED)
    assert metric(deserted, "sessions") == 2 * len(KINDS)
    os.kill(frozen.pid, signal.SIGSTOP)
    stack.callback(os.kill, frozen.pid, signal.SIGCONT)
    at_once(checks)


def run_wide(env, steps, **arguments):
    """Every step is compared with a local twin's."""
    local = gymnasium.make("test/Wide-v0", **arguments)
    local.action_space.seed(0)
    assert_same(env.reset(seed=0), local.reset(seed=0))
    for _ in range(steps):
        action = local.action_space.sample()
        result = local.step(action)
        assert_same(env.step(action), result)
        if result[3]:
            assert_same(env.reset(), local.reset())


@pytest.mark.parametrize(("changes", "is_cut"), [({}, False), (DEFAULT_BODY_LIMIT, True)])
def test_a_run_outlives_nginxs_body_limit_while_its_replay_fits(server, behind, changes, is_cut):
    address = behind("nginx", [server], changes=changes)
    connection = Connection(direct=False, max_log_mib=4)  # so that each of these resets has a mark
    with agent_client.make("test/Wide-v0", server=address, connection=connection, max_episode_steps=20) as env:
        run_wide(env, 300, max_episode_steps=20)
        assert (env.stats.recoveries >= 4) if is_cut else not env.stats.recoveries


def test_a_forked_child_outlives_nginxs_body_limit_too(server, behind, monkeypatch):
    monkeypatch.setattr("env_service.wire.calls.grpc_is_inherited", lambda: True)
    address = behind("nginx", [server], changes=DEFAULT_BODY_LIMIT)
    connection = Connection(direct=False, max_log_mib=4)
    with agent_client.make("test/Wide-v0", server=address, connection=connection, max_episode_steps=20) as env:
        run_wide(env, 80, max_episode_steps=20)
        assert env.stats.recoveries
        with pytest.raises(LimitError, match="client_max_body_size 0"):
            env.set_attr("total", np.random.default_rng(0).random(1 << 18))


def test_a_replay_past_nginxs_body_limit_names_the_setting(server, behind):
    address = behind("nginx", [server], changes=DEFAULT_BODY_LIMIT)
    with agent_client.make("test/Wide-v0", server=address, connection=THROUGH) as env:
        started = time.monotonic()
        with pytest.raises(LimitError, match="client_max_body_size 0"):
            run_wide(env, 200)
        assert time.monotonic() - started < 5
        with pytest.raises(EpisodeLost, match="client_max_body_size 0"):
            env.step(env.action_space.sample())
        run_wide(env, 10)


def test_a_request_past_nginxs_body_limit_names_the_setting_and_costs_no_episode(server, behind):
    address = behind("nginx", [server], changes=DEFAULT_BODY_LIMIT)
    with agent_client.make("CartPole-v1", server=address, connection=THROUGH) as env:
        local = gymnasium.make("CartPole-v1")
        env.reset(seed=0), local.reset(seed=0)
        with pytest.raises(LimitError, match="client_max_body_size 0"):
            env.set_attr("gravity", np.random.default_rng(0).random(1 << 18))
        assert_same(env.step(0), local.step(0))


def test_a_replay_past_grpcs_default_limit_loses_the_episode_and_names_the_option(server, stack):
    """A relay with gRPC's defaults stands for someone else's server."""
    channel = stack.enter_context(grpc.insecure_channel(server))
    calls = []

    def relay(requests, _):
        calls.append(channel.stream_stream(f"/{SERVICE}/Session")(requests, timeout=60))
        yield from calls[-1]

    theirs = grpc.server(ThreadPoolExecutor(8))
    theirs.add_registered_method_handlers(SERVICE, {"Session": grpc.stream_stream_rpc_method_handler(relay)})
    address = f"127.0.0.1:{theirs.add_insecure_port('127.0.0.1:0')}"
    theirs.start()
    stack.callback(theirs.stop, 0)
    with agent_client.make("test/Wide-v0", server=address, connection=THROUGH, size=1 << 17) as env:
        run_wide(env, 12, size=1 << 17)
        calls[-1].cancel()
        with pytest.raises(EpisodeLost, match=r"4 MiB.*grpc\.max_receive_message_length"):
            env.step(env.action_space.sample())
        run_wide(env, 2, size=1 << 17)
