"""Steps the example Godot game through a server, and through the godot-rl package in process.

    make bench-godot

It prints the table of benchmarks/godot.md. Each figure is the median of several rounds, in which the two take turns.
godot-rl drives several instances as its Stable-Baselines3 wrapper does: it sends every action, reads every answer, and
stacks the results.
"""

import contextlib
import io
import shlex
import socket
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from godot_rl.core.godot_env import GodotEnv
from gymnasium.vector import AutoresetMode

import agent_client
from benchmarks.common import spread, table
from env_service.common.local_server import LocalServer

GAME = Path(__file__).parent.parent / "examples/godot_game"
AGENTS = 16
INSTANCES = (1, 2, 4)
ROUNDS, SECONDS = 15, 0.5


@contextlib.contextmanager
def godot_rl_env(folder, seed=0):
    """godot-rl starts only what is named like an export, and needs to be told a free port."""
    export = folder / "chase.x86_64"
    export.write_text(f'#!/bin/sh\ncd {shlex.quote(str(GAME))}\nexec godot3-server -s chase.gd "$@" >/dev/null 2>&1\n')
    export.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with contextlib.redirect_stdout(io.StringIO()):
        env = GodotEnv(str(export), port=port, seed=seed)
    try:
        yield env
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            env.close()
        env.proc.kill()
        env.proc.wait()


def godot_rl_stepper(stack, instances):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    envs = [stack.enter_context(godot_rl_env(folder, seed)) for seed in range(instances)]
    for env in envs:
        env.reset()

    def step(actions):
        for env, own in zip(envs, actions.reshape(instances, AGENTS), strict=True):
            env.step_send([own])
        observations, rewards, done = [], [], []
        for seen, paid, ended, *_ in map(GodotEnv.step_recv, envs):
            observations += seen
            rewards += paid
            done += ended
        return np.array([each["obs"] for each in observations]), np.array(rewards, np.float32), np.array(done)

    return step


def stepwire_stepper(stack, instances, address, *, direct):
    envs = agent_client.make_vec(
        "example/Chase-v0",
        instances * AGENTS,
        server=address,
        vectorization_mode="vector_entry_point",
        autoreset_mode=AutoresetMode.SAME_STEP,
        connection=agent_client.Connection(direct=direct),
    )
    stack.enter_context(envs).reset(seed=0)
    return envs.step


def rate(step, actions):
    started, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < SECONDS:
        step(actions[steps % len(actions)])
        steps += 1
    return steps * actions.shape[1] / seconds


def row(address, instances):
    actions = np.random.default_rng(0).integers(5, size=(1000, instances * AGENTS))
    with contextlib.ExitStack() as stack:
        ours = [stepwire_stepper(stack, instances, address, direct=direct) for direct in (True, False)]
        steppers = [godot_rl_stepper(stack, instances), *ours]
        theirs, *rates = zip(*([rate(step, actions) for step in steppers] for _ in range(ROUNDS)), strict=True)
    shares = [spread(np.divide(each, theirs), ".2f") for each in rates]
    return instances, f"{statistics.median(theirs):,.0f}", *shares


def main():
    with LocalServer("--games", str(GAME / "games.toml"), "--quiet-games") as server:
        rows = [row(server.address, instances) for instances in INSTANCES]
    print(table(["Instances", "godot-rl, steps a second", "stepwire on one machine", "Over gRPC alone"], rows))


if __name__ == "__main__":
    main()
