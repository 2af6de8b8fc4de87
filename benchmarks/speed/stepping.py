"""Contenders that step environments: ours through a server, and Gymnasium's and the games' own in process."""

import contextlib
import itertools
import multiprocessing
import time

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector.utils import batch_space

import agent_client
from benchmarks.speed.footprint import cpu_seconds, pss, wire_bytes
from benchmarks.speed.meter import random_actions
from env_service.games import PARALLEL_VECTOR_ENTRY_POINTS
from env_service.wire.local_server import LocalServer


def remote(meter, env_id, count, workers=1, **arguments):
    with LocalServer() as server:
        idle = pss(server.pid)
        meter.counters = lambda: {"wire_bytes": wire_bytes(server), "server_cpu": cpu_seconds(server.pid)}
        meter.gauges = lambda: {"bytes": pss(server.pid) - idle}
        if env_id in PARALLEL_VECTOR_ENTRY_POINTS:
            _play_worlds(meter, agent_client.make_parallel_vec(env_id, count, server=server.address))
        elif count == 1:
            with agent_client.make(env_id, server=server.address) as env:
                steps = _steps(env)
                while meter.tick(1):
                    next(steps)
        else:
            _play_vector(meter, agent_client.make_vec(env_id, count, server=[server.address] * workers, **arguments))


def local(meter, env_id, count, vectorization_mode="vector_entry_point"):
    if env_id in PARALLEL_VECTOR_ENTRY_POINTS:
        _play_worlds(meter, load_env_creator(PARALLEL_VECTOR_ENTRY_POINTS[env_id])(num_worlds=count))
        return
    if env_id.startswith("ALE/"):
        import ale_py

        gymnasium.register_envs(ale_py)
    _play_vector(meter, gymnasium.make_vec(env_id, count, vectorization_mode=vectorization_mode))


def mpe2(meter):
    from mpe2 import simple_push_v3

    env = simple_push_v3.parallel_env()
    env.reset(seed=0)
    actions = itertools.cycle(random_actions(gymnasium.spaces.Dict({s: env.action_space(s) for s in env.agents})))
    while meter.tick(1):
        env.step(next(actions))
        if not env.agents:
            env.reset()


def clients(meter, env_id, count):
    """Each client is a process with one environment, which it steps as fast as it can."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "agent_client.remote.factory"])
    with LocalServer() as server:
        idle = pss(server.pid)
        pipes = []
        for _ in range(count):
            ours, theirs = context.Pipe()
            context.Process(target=_client, args=(theirs, env_id, server.address), daemon=True).start()
            theirs.close()
            pipes.append(ours)
        for pipe in pipes:
            pipe.recv()
        meter.send({})
        while seconds := meter.next_turn():
            server_cpu = cpu_seconds(server.pid)
            start = time.monotonic() + 0.05  # By then all have been told.
            for pipe in pipes:
                pipe.send((start, start + seconds))
            ends, cpu = zip(*(pipe.recv() for pipe in pipes), strict=True)
            steps = np.array([len(times) for times in ends])
            p50, p99 = np.percentile(np.concatenate([np.diff(times, prepend=start) for times in ends]), [50, 99])
            rate, slowest = steps.sum() / (max(times[-1] for times in ends) - start), steps.min() / steps.mean()
            costs = {"cpu": sum(cpu) / steps.sum(), "bytes": pss(server.pid) - idle}
            costs["server_cpu"] = (cpu_seconds(server.pid) - server_cpu) / steps.sum()
            meter.send({"rate": rate, "p50": p50, "p99": p99, "slowest": slowest, **costs})


def _client(pipe, env_id, address):
    with agent_client.make(env_id, server=address) as env:
        steps = _steps(env)
        next(steps)
        pipe.send(None)
        while True:
            start, stop = pipe.recv()
            time.sleep(max(start - time.monotonic(), 0))
            ends, cpu = [], time.process_time()
            while not ends or ends[-1] < stop:
                next(steps)
                ends.append(time.monotonic())
            pipe.send((ends, time.process_time() - cpu))


def _steps(env):
    env.reset(seed=0)
    for action in itertools.cycle(random_actions(env.action_space)):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
        yield


def _play_vector(meter, envs):
    with contextlib.closing(envs):
        actions = itertools.cycle(random_actions(envs.action_space))
        envs.reset(seed=0)
        while meter.tick(envs.num_envs):
            envs.step(next(actions))


def _play_worlds(meter, worlds):
    with contextlib.closing(worlds):
        spaces = {seat: batch_space(worlds.action_space(seat), worlds.num_worlds) for seat in worlds.possible_agents}
        actions, seat = itertools.cycle(random_actions(gymnasium.spaces.Dict(spaces))), worlds.possible_agents[0]
        worlds.reset(seed=0)
        while meter.tick(worlds.num_worlds):
            _, _, terminated, truncated, _ = worlds.step(next(actions))
            if (ended := terminated[seat] | truncated[seat]).any():
                worlds.reset(options={"reset_mask": ended})
