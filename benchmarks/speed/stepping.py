"""Contenders that step environments: ours through a server, and Gymnasium's and the games' own in process."""

import contextlib
import itertools
import multiprocessing
import os
import time
from functools import partial

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector.utils import batch_space

import agent_client
from benchmarks.speed.footprint import cpu_seconds, metric
from benchmarks.speed.meter import random_actions
from env_service.common.local_server import LocalServer
from env_service.games import PARALLEL_VECTOR_ENTRY_POINTS


def remote(meter, env_id, count, direct, **arguments):
    module, _, _ = env_id.rpartition(":")
    with LocalServer(*(["--import", module] if module else [])) as server:
        place = {"server": server.address, "connection": agent_client.Connection(direct=direct)}
        meter.gauges = lambda: {"workers": metric(server, "workers")}
        if env_id in PARALLEL_VECTOR_ENTRY_POINTS:
            _play_worlds(meter, agent_client.make_parallel_vec(env_id, count, **place))
        else:
            _play(meter, _open(env_id, count, **place, **arguments), count)


def local(meter, env_id, count, vectorization_mode="vector_entry_point", wrappers=(), **arguments):
    if env_id in PARALLEL_VECTOR_ENTRY_POINTS:
        _play_worlds(meter, load_env_creator(PARALLEL_VECTOR_ENTRY_POINTS[env_id])(num_worlds=count))
        return
    if env_id.startswith("ALE/"):
        import ale_py

        gymnasium.register_envs(ale_py)
    if vectorization_mode == "async":
        os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in our workers, so that its processes do not crowd each other.
    wrappers = [partial(getattr(gymnasium.wrappers, name), **settings) for name, settings in wrappers]
    _play(meter, gymnasium.make_vec(env_id, count, vectorization_mode, wrappers=wrappers, **arguments), count)


def clients(meter, env_id, count, processes, direct):
    """Each process steps a session of `count` environments as fast as it can. Costs are for one call of `step`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "agent_client.remote.factory"])
    with LocalServer() as server:

        def totals():
            # The server hears of a direct channel's bytes late, so only gRPC's can be put down to a turn.
            sizes = {} if direct else {"wire_bytes": metric(server, "sent_bytes_total|received_bytes_total")}
            return sizes | cpu_seconds(server)

        pipes = []
        for _ in range(processes):
            ours, theirs = context.Pipe()
            context.Process(target=_client, args=(theirs, env_id, count, server.address, direct), daemon=True).start()
            theirs.close()
            pipes.append(ours)
        for pipe in pipes:
            pipe.recv()
        meter.send({})
        while seconds := meter.next_turn():
            before = totals()
            start = time.monotonic() + 0.05  # By then all have been told.
            for pipe in pipes:
                pipe.send((start, start + seconds))
            ends, cpu = zip(*(pipe.recv() for pipe in pipes), strict=True)
            calls = np.array([len(times) for times in ends])
            costs = {name: (total - before[name]) / calls.sum() for name, total in totals().items()}
            costs["cpu"] = sum(cpu) / calls.sum()
            p50, p99 = np.percentile(np.concatenate([np.diff(times, prepend=start) for times in ends]), [50, 99])
            rate = count * calls.sum() / (max(times[-1] for times in ends) - start)
            meter.send({"rate": rate, "p50": p50, "p99": p99, "slowest": calls.min() / calls.mean(), **costs})


def _client(pipe, env_id, count, address, direct):
    with contextlib.closing(
        _open(env_id, count, server=address, connection=agent_client.Connection(direct=direct))
    ) as env:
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


def _open(env_id, count, **arguments):
    return agent_client.make(env_id, **arguments) if count == 1 else agent_client.make_vec(env_id, count, **arguments)


def _steps(env):
    """Yields once when it is ready, and then after each step."""
    actions, is_single = random_actions(env.action_space), not isinstance(env, gymnasium.vector.VectorEnv)
    env.reset(seed=0)
    for action in itertools.cycle(actions):
        yield
        _, _, terminated, truncated, _ = env.step(action)
        if is_single and (terminated or truncated):
            env.reset()


def _play(meter, env, count):
    with contextlib.closing(env):
        for _ in _steps(env):
            if not meter.tick(count):
                return


def _play_worlds(meter, worlds):
    with contextlib.closing(worlds):
        spaces = {seat: batch_space(worlds.action_space(seat), worlds.num_worlds) for seat in worlds.possible_agents}
        actions, seat = itertools.cycle(random_actions(gymnasium.spaces.Dict(spaces))), worlds.possible_agents[0]
        worlds.reset(seed=0)
        while meter.tick(worlds.num_worlds):
            _, _, terminated, truncated, _ = worlds.step(next(actions))
            if (ended := terminated[seat] | truncated[seat]).any():
                worlds.reset(options={"reset_mask": ended})
